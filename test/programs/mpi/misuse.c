/* Ways to misuse MPI, and near misses, on four ranks. The first argument picks one. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NAMED __attribute__((noinline)) static void

static int rank;
static double values[100];

NAMED truncated(void)
{
    if (rank == 0)
        MPI_Send(values, 100, MPI_DOUBLE, 2, 0, WORLD); /* sends too much */
    if (rank == 2)
        MPI_Recv(values, 64, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE); /* has too little room */
}

/* More receives than a thread's recent calls hold. The message comes during the wait, or before it. */
NAMED truncated_request(int early)
{
    static double rooms[12][100];
    int count = rank == 2 ? 64 : 100, to = (rank + 1) % 4, from = (rank + 3) % 4;
    MPI_Request requests[13];
    MPI_Status statuses[13];

    for (int tag = 0; tag < 12; tag++)
        MPI_Irecv(rooms[tag], tag ? 100 : count, MPI_DOUBLE, from, tag, WORLD, &requests[tag]);
    for (int tag = 1; tag < 12; tag++)
        MPI_Send(values, 100, MPI_DOUBLE, to, tag, WORLD);
    if (!early && rank == 1)
        sleep(1);
    MPI_Isend(values, 100, MPI_DOUBLE, to, 0, WORLD, &requests[12]); /* starts too much */
    if (early)
        MPI_Sendrecv_replace(values, 1, MPI_DOUBLE, to, 12, from, 12, WORLD, statuses);
    MPI_Waitall(13, requests, statuses); /* completes too little */
}

NAMED truncated_exchange(void)
{
    static double in[100];
    int count = rank == 2 ? 64 : 100, to = (rank + 1) % 4, from = (rank + 3) % 4;
    MPI_Status got;

    MPI_Sendrecv(values, 100, MPI_DOUBLE, to, 0, in, count, MPI_DOUBLE, from, 0, WORLD, &got); /* swaps */
}

NAMED truncated_collective(void)
{
    if (rank == 3)
        MPI_Bcast(values, 64, MPI_DOUBLE, 0, WORLD); /* expects too little */
    else
        MPI_Bcast(values, 100, MPI_DOUBLE, 0, WORLD); /* gives too much */
}

NAMED unwatched(void)
{
    if (rank == 1)
        MPI_Comm_size(MPI_COMM_NULL, &rank); /* asks nothing */
}

NAMED too_early(void)
{
    MPI_Comm_rank(WORLD, &rank); /* comes too early */
}

NAMED too_late(void)
{
    MPI_Barrier(WORLD); /* comes too late */
}

NAMED ignored(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Send(values, 1, MPI_DOUBLE, rank + 1, 0, WORLD); /* passes the last rank */
    MPI_Recv(values, 1, MPI_DOUBLE, (rank + 3) % 4, 0, WORLD, MPI_STATUS_IGNORE);
}

NAMED leak(const char *kind, int count)
{
    MPI_Datatype datatype;
    MPI_Request request;
    MPI_Comm comm;
    MPI_Win window;

    for (int i = 0; i < count && rank == 1; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_free(&comm);
        if (*kind == 'c')
            MPI_Comm_dup(MPI_COMM_SELF, &comm); /* leaks communicators */
        if (*kind == 'd' && !MPI_Type_contiguous(2, MPI_INT, &datatype))
            MPI_Type_commit(&datatype); /* leaks datatypes */
        if (*kind == 'r')
            MPI_Recv_init(values, 1, MPI_DOUBLE, 0, 0, WORLD, &request); /* leaks requests */
        if (*kind == 'w')
            MPI_Win_create(values, 8, 8, MPI_INFO_NULL, MPI_COMM_SELF, &window); /* leaks windows */
    }
}

static pthread_mutex_t in_turn = PTHREAD_MUTEX_INITIALIZER;

static __attribute__((noinline)) void *second_thread(void *locked)
{
    int source = locked ? MPI_PROC_NULL : 0;

    if (locked)
        pthread_mutex_lock(&in_turn);
    MPI_Recv(values, 1, MPI_DOUBLE, source, 1, WORLD, MPI_STATUS_IGNORE); /* second thread */
    if (locked)
        pthread_mutex_unlock(&in_turn);
    return NULL;
}

NAMED two_threads(void)
{
    pthread_t thread;

    if (rank == 1 && pthread_create(&thread, NULL, second_thread, NULL) == 0)
        MPI_Recv(values, 1, MPI_DOUBLE, 0, 2, WORLD, MPI_STATUS_IGNORE); /* first thread */
}

/* An error that is handled, many communicators that are freed, and threads that take turns. */
NAMED near_misses(void)
{
    static MPI_Comm comms[1500];
    MPI_Errhandler handler;
    pthread_t thread;

    MPI_Comm_get_errhandler(WORLD, &handler);
    if (handler != MPI_ERRORS_ARE_FATAL)
        exit(3);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 1000; i++)
        if (MPI_Send(values, 1, MPI_DOUBLE, 99, 0, WORLD) == MPI_SUCCESS)
            exit(4);
    for (int i = 0; i < 3000 && rank == 1; i++)
        if (i < 1500)
            MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
        else
            MPI_Comm_free(&comms[i - 1500]);
    pthread_create(&thread, NULL, second_thread, &in_turn);
    second_thread(&in_turn);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    const char *way = argv[1];
    int level;

#define IS(name) (strcmp(way, name) == 0)
    if (IS("too_early"))
        too_early();
    MPI_Init_thread(&argc, &argv, IS("near_misses") ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    dprintf(1, "started\n");
    if (IS("truncated"))
        truncated();
    else if (IS("truncated_request") || IS("truncated_early"))
        truncated_request(IS("truncated_early"));
    else if (IS("truncated_exchange"))
        truncated_exchange();
    else if (IS("truncated_collective"))
        truncated_collective();
    else if (IS("unwatched"))
        unwatched();
    else if (IS("too_late"))
        atexit(too_late);
    else if (IS("ignored"))
        ignored();
    else if (IS("two_threads"))
        two_threads();
    else if (IS("near_misses"))
        near_misses();
    else if (argc > 2)
        leak(way, (int)strtol(argv[2], NULL, 10));
    if (argc > 3 && rank == 1)
        abort();
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
