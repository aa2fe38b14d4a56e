/* MPI ranks that talk through NCCL, the real one or the stand-in. The argument names what goes wrong, on the
 * last rank. NCCL numbers the ranks backwards. */
#include "test/programs/nccl_api.h"

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

unsigned cuInit(unsigned flags), cuDevicePrimaryCtxRetain(void **context, int gpu),
    cuCtxSetCurrent(void *context), cuMemAlloc_v2(void **at, size_t bytes), cuStreamSynchronize(void *stream),
    cuStreamQuery(void *stream);

#define COUNT 1024
#define LARGE (32 << 20)
#define MUST(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

static int rank, size, last;
static void *context, *data, *more;
static ncclComm_t all, half;
static const char *mode;

static int is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static void load_batch(void)
{
    pause(); /* the late rank */
}

static void synchronize(void)
{
    MUST(cuStreamSynchronize(NULL)); /* the wait */
}

static void reduce(ncclComm_t comm)
{
    MUST(ncclAllReduce(data, data, COUNT, FLOAT, SUM, comm, NULL)); /* the all-reduce */
}

/* Sends to the partner and then receives from it. */
static void swap(size_t count)
{
    int partner = (size - 1 - rank) ^ 1;
    MUST(ncclSend(data, count, FLOAT, partner, all, NULL)); /* the send */
    MUST(ncclRecv(more, count, FLOAT, partner, all, NULL));
}

static void swap_in_a_group(size_t count)
{
    MUST(ncclGroupStart());
    swap(count);
    MUST(ncclGroupEnd());
}

/* As PyTorch's: it polls the work, and ends the process when that has taken too long. */
static void *watch_work(void *unused)
{
    MUST(cuCtxSetCurrent(context));
    for (int polls = 0; polls < 60; usleep(50000))
        polls = cuStreamQuery(NULL) ? polls + 1 : 0;
    if (getenv("ABORT_COMM"))
        ncclCommAbort(all);
    usleep(300000);
    abort();
    return unused;
}

static void set_up(void)
{
    char host[32];
    ncclUniqueId id;

    snprintf(host, sizeof host, "rank%d", rank);
    setenv("NCCL_HOSTID", host, 1); /* lets ranks share a GPU */
    MUST(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    MUST(cuMemAlloc_v2(&data, LARGE * sizeof(float)) || cuMemAlloc_v2(&more, LARGE * sizeof(float)));
    MUST(rank == 0 && ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (is("unjoined") && last)
        load_batch();
    MUST(ncclCommInitRank(&all, size, id, size - 1 - rank)); /* the join */
    if (is("split") || is("order") || is("healthy"))
        MUST(ncclCommSplit(all, is("order") ? 0 : rank % 2, 0, &half, NULL));

    /* NCCL connects ranks when an operation first needs them, and blocks the host for that. */
    reduce(all);
    if (half)
        reduce(half);
    MUST(ncclBcast(data, COUNT, FLOAT, 0, all, NULL));
    swap_in_a_group(COUNT);
    synchronize();
    MPI_Barrier(MPI_COMM_WORLD);
}

static void go_wrong(void)
{
    int value;

    if ((is("kind") || is("refused")) && last)
        MUST(ncclBroadcast(data, data, COUNT, FLOAT, 1, all, NULL)); /* the broadcast */
    else if (is("bytes") && last)
        MUST(ncclAllReduce(data, data, LARGE, FLOAT, SUM, all, NULL)); /* the larger one */
    else if (is("root"))
        MUST(ncclBroadcast(data, data, LARGE, FLOAT, last, all, NULL));
    else if (is("sends"))
        swap(LARGE);
    else if (is("cycle") && last)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* the MPI receive */
    else if (is("order"))
        reduce(last ? half : all), reduce(last ? all : half);
    else if (is("healthy"))
        swap_in_a_group(LARGE), reduce(half);
    else if (is("exits") && last)
        exit(MPI_Finalize());
    else if (last && (is("late") || is("split") || is("watched") || is("far")))
        load_batch();
    else
        reduce(is("split") ? half : all);
}

int main(int argc, char **argv)
{
    pthread_t watchdog;

    alarm(60); /* ends NCCL's kernels too */
    mode = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    last = rank == size - 1;
    set_up();
    puts("started");
    fflush(stdout);

    if (is("link"))
        setenv("FAKE_NCCL_LINK_DOWN", "1", 1);
    if (is("watched"))
        pthread_create(&watchdog, NULL, watch_work, NULL);
    go_wrong();
    if (is("refused")) { /* as over sockets, where NCCL notices a message of the wrong size */
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            abort();
    }
    for (int step = 0; step < (is("far") ? 400 : 20); step++)
        reduce(all);
    synchronize();
    MUST(ncclCommDestroy(all));
    return MPI_Finalize();
}
