/* Four ranks that go wrong in the way that the argument names. Tests find source lines by their comments. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define NAMED __attribute__((noinline)) static void

enum { SIZE = 4, LARGE = 1 << 20 };

static int rank, left, right, value, result, large[LARGE];
static volatile int forever = 1;

NAMED refine_mesh(void)
{
    while (forever) /* spins */
        ;
}

NAMED await_file(void)
{
    while (access("go", F_OK) != 0)
        usleep(200000); /* sleeps */
}

NAMED reduce(MPI_Comm comm)
{
    MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, comm); /* reduces */
}

NAMED receive(int from, int tag, MPI_Comm comm)
{
    MPI_Recv(&value, 1, MPI_INT, from, tag, comm, IGNORE); /* receives */
}

NAMED send_small(int to, int tag)
{
    MPI_Send(&value, 1, MPI_INT, to, tag, WORLD); /* sends */
}

NAMED north(void)
{
    MPI_Recv(&value, 1, MPI_INT, 1, 10, WORLD, IGNORE); /* north waits */
}

NAMED east(void)
{
    MPI_Ssend(&value, 1, MPI_INT, 2, 11, WORLD); /* east waits */
}

NAMED south(void)
{
    MPI_Probe(3, 12, WORLD, IGNORE); /* south waits */
}

NAMED west(void)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 0, 13, WORLD, &request);
    MPI_Wait(&request, IGNORE); /* west waits */
}

NAMED compass(void)
{
    (void (*[])(void)){north, east, south, west}[rank]();
}

NAMED send_ring(void)
{
    MPI_Send(large, LARGE, MPI_INT, right, 5, WORLD);
    MPI_Recv(large, LARGE, MPI_INT, left, 5, WORLD, IGNORE);
}

/* World ranks 3 and 1 are ranks 0 and 1 of a copy of a split. */
NAMED split_pair(void)
{
    MPI_Comm half, copy;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_dup(half, &copy);
    if (rank % 2)
        receive(rank == 3, 0, copy);
    reduce(WORLD);
}

NAMED wrong_tag(void)
{
    if (rank == 1)
        send_small(2, 8);
    if (rank == 2)
        receive(1, 7, WORLD);
    reduce(WORLD);
}

NAMED shift(void)
{
    for (int step = 0; step < 20; step++)
        MPI_Sendrecv(&value, 1, MPI_INT, right, 0, &result, 1, MPI_INT, left, rank == 2 && step == 3, WORLD,
                     IGNORE);
}

NAMED polling_ring(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int done = 0, index;

    MPI_Recv_init(&value, 1, MPI_INT, left, 3, WORLD, &requests[1]);
    if (rank != 0)
        MPI_Start(&requests[1]);
    while (!done) {
        if (rank == 0) {
            MPI_Iprobe(left, 3, WORLD, &done, IGNORE);
        } else if (rank == 1) {
            MPI_Testany(2, requests, &index, &done, IGNORE);
        } else {
            for (int i = 0; i < 2; i++)
                MPI_Test(&requests[i], &done, IGNORE);
        }
    }
}

NAMED crossed_collectives(void)
{
    MPI_Comm copies[2];
    MPI_Comm_dup(WORLD, &copies[0]);
    MPI_Comm_dup(WORLD, &copies[1]);
    reduce(copies[rank == 3]);
    reduce(copies[rank != 3]);
}

NAMED wildcard_knot(void)
{
    receive(rank ? 0 : MPI_ANY_SOURCE, 0, WORLD);
}

/* Ranks 0 and 1 would be a cycle, but rank 2 could still end it. */
NAMED wildcard_way_out(void)
{
    if (rank == 2)
        refine_mesh();
    wildcard_knot();
}

NAMED waitany_way_out(void)
{
    MPI_Request requests[2];
    int index;

    if (rank == 2)
        refine_mesh();
    if (rank != 0)
        receive(0, 0, WORLD);
    MPI_Irecv(&value, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
    MPI_Irecv(&result, 1, MPI_INT, 2, 0, WORLD, &requests[1]);
    MPI_Waitany(2, requests, &index, IGNORE);
}

/* Neighbours list each other's requests although only some are incomplete. */
NAMED halo(void)
{
    for (int step = 0; step < 10; step++) {
        MPI_Request requests[4];
        MPI_Status statuses[4];
        if (rank == 2 && step == 3)
            refine_mesh();
        MPI_Irecv(&large[0], 1, MPI_INT, left, step, WORLD, &requests[0]);
        MPI_Irecv(&large[1], 1, MPI_INT, right, step, WORLD, &requests[1]);
        MPI_Isend(&value, 1, MPI_INT, left, step, WORLD, &requests[2]);
        MPI_Isend(&value, 1, MPI_INT, right, step, WORLD, &requests[3]);
        MPI_Waitall(4, requests, statuses);
    }
}

/* Rank 0's last and commonest test is of rank 1, which waits for it; but what it needs is rank 2. */
NAMED two_tests(void)
{
    MPI_Request requests[2];
    int done;

    if (rank == 2)
        refine_mesh();
    if (rank != 0)
        receive(0, 0, WORLD);
    MPI_Irecv(&value, 1, MPI_INT, 2, 0, WORLD, &requests[0]);
    MPI_Irecv(&result, 1, MPI_INT, 1, 0, WORLD, &requests[1]);
    for (; forever; usleep(5000))
        for (int i = 0; i < 10; i++)
            MPI_Test(&requests[i > 0], &done, IGNORE);
}

NAMED two_probes(void)
{
    int done;

    if (rank == 2)
        refine_mesh();
    if (rank != 0)
        receive(0, 0, WORLD);
    for (; forever; usleep(5000))
        for (int from = 2; from > 0; from--)
            MPI_Iprobe(from, 0, WORLD, &done, IGNORE);
}

/* Ranks 0 and 1 wait for each other. Rank 2's message has long arrived. */
NAMED half_done(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];

    if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_INT, 2, 0, WORLD, &requests[0]);
        MPI_Irecv(&result, 1, MPI_INT, 1, 0, WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    }
    if (rank == 1)
        receive(0, 0, WORLD);
    if (rank == 2)
        send_small(0, 0);
    reduce(WORLD);
}

NAMED halo_with_wrong_tag(void)
{
    for (int step = 0; step < 10; step++) {
        MPI_Request requests[4];
        MPI_Status statuses[4];
        MPI_Irecv(&large[0], 1, MPI_INT, left, 1, WORLD, &requests[0]);
        MPI_Irecv(&large[1], 1, MPI_INT, right, 2, WORLD, &requests[1]);
        MPI_Isend(&value, 1, MPI_INT, right, rank == 1 && step == 3 ? 9 : 1, WORLD, &requests[2]);
        MPI_Isend(&value, 1, MPI_INT, left, 2, WORLD, &requests[3]);
        MPI_Waitall(4, requests, statuses);
        reduce(WORLD);
    }
}

/* Ranks 0 and 1 wait before they send. Ranks 2 and 3 are correct, and exchange one field more. */
NAMED two_fields(void)
{
    for (int step = 0; step < 6; step++) {
        MPI_Request requests[3];
        MPI_Status statuses[3];
        int fields = 1 + rank / 2;
        for (int tag = 0; tag <= fields; tag++)
            MPI_Irecv(&large[tag], 1, MPI_INT, tag ? rank ^ 1 : 3 - rank, tag, WORLD, &requests[tag]);
        if (rank < 2 && step == 3)
            MPI_Waitall(fields + 1, requests, statuses);
        for (int tag = 0; tag <= fields; tag++)
            send_small(tag ? rank ^ 1 : 3 - rank, tag);
        MPI_Waitall(fields + 1, requests, statuses);
    }
}

static void out_of_time(int signal)
{
    _exit(signal);
}

NAMED exit_in_handler(void)
{
    signal(SIGALRM, out_of_time);
    alarm(rank == 0);
    if (rank == 1)
        await_file();
    reduce(WORLD);
}

static void *send_later(void *unused)
{
    sleep(1000); /* naps */
    return unused;
}

NAMED sleeping_thread(void)
{
    pthread_t thread;

    if (rank == 0)
        pthread_create(&thread, NULL, send_later, NULL);
    if (rank < 2)
        receive(!rank, 0, WORLD);
    reduce(WORLD);
}

NAMED slow_ring(void)
{
    if (rank == 2)
        await_file();
    else
        receive(left, 0, WORLD);
    send_small(right, 0);
    if (rank == 2)
        receive(left, 0, WORLD);
}

NAMED crash_on_late_message(void)
{
    if (rank == 1) {
        receive(2, 0, WORLD);
        abort();
    }
    await_file();
    if (rank == 2)
        send_small(1, 0);
    sleep(60);
}

NAMED unreceived_buffer(void)
{
    static char buffer[2 << 20], message[1 << 20];
    void *address;
    int size;

    if (rank == 1) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        MPI_Bsend(message, sizeof message, MPI_CHAR, 2, 0, WORLD);
        MPI_Buffer_detach(&address, &size);
    }
    reduce(WORLD);
}

NAMED unstarted_epoch(void)
{
    static double memory[8];
    MPI_Group all, origins;
    MPI_Win window;

    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &left, &origins);
    if (rank == 1) {
        MPI_Win_post(origins, 0, window);
        MPI_Win_wait(window);
    }
    reduce(WORLD);
}

NAMED compute(void)
{
    for (int step = 0; step < 20; step++) {
        if (rank == 2 && step == 11)
            refine_mesh();
        reduce(WORLD);
    }
}

NAMED read_pipe(void)
{
    MPI_Request request;

    if (rank == 1 && read(open("pipe", O_RDWR), &value, 1) < 0)
        abort();
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, IGNORE);
}

NAMED slow_to_finalize(void)
{
    if (rank == 3)
        await_file();
}

NAMED finalize_after_wrong_tag(void)
{
    if (rank == 1)
        send_small(0, 8);
    if (rank == 0)
        receive(1, 7, WORLD);
}

NAMED skip_collective(void)
{
    if (rank != 2)
        reduce(WORLD);
}

NAMED exit_early(void)
{
    if (rank == 2)
        exit(3); /* exits */
    reduce(WORLD);
}

NAMED no_such_peer(void)
{
    await_file();
    if (rank == 2)
        send_small(SIZE, 0);
    reduce(WORLD);
}

NAMED wrong_collective(void)
{
    if (rank == 1)
        MPI_Barrier(WORLD); /* the odd one */
    reduce(WORLD);
}

NAMED wrong_root(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Gather(&value, 1, MPI_INT, large, 1, MPI_INT, rank == 2 ? 1 : 0, reversed);
    reduce(reversed);
}

/* The halves have equal numbers for different collectives, which is no mismatch. */
NAMED different_halves(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank / 2, 0, &half);
    if (rank < 2)
        MPI_Barrier(half);
    if (rank == 3)
        await_file();
    reduce(half);
    reduce(WORLD);
}

NAMED kill_self(void)
{
    if (rank == 2) {
        await_file();
        raise(SIGKILL);
    }
    reduce(WORLD);
}

NAMED stop_self(void)
{
    if (rank == 1)
        raise(SIGSTOP);
    reduce(WORLD);
}

NAMED give_up(void)
{
    if (rank == 3)
        MPI_Abort(WORLD, 42); /* aborts */
    reduce(WORLD);
}

NAMED bad_buffer(void)
{
    void *unreadable = mmap(NULL, sizeof large, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (rank == 0)
        MPI_Send(large, LARGE, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        MPI_Recv(unreadable, LARGE, MPI_INT, 0, 0, WORLD, IGNORE); /* faults */
    reduce(WORLD);
}

NAMED keep_working(void)
{
    while (forever) {
        usleep(1000 * (unsigned)rank);
        reduce(WORLD);
    }
}

NAMED healthy(void)
{
    reduce(WORLD);
}

#define CASE(name)  \
    {               \
#name, name \
    }
/* clang-format off */
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(compass), CASE(send_ring), CASE(split_pair), CASE(wrong_tag), CASE(polling_ring),
    CASE(crossed_collectives), CASE(wildcard_knot), CASE(wildcard_way_out), CASE(waitany_way_out), CASE(halo),
    CASE(slow_ring), CASE(compute), CASE(read_pipe), CASE(slow_to_finalize), CASE(finalize_after_wrong_tag),
    CASE(skip_collective), CASE(exit_early), CASE(wrong_collective), CASE(wrong_root), CASE(different_halves),
    CASE(kill_self), CASE(stop_self), CASE(give_up), CASE(bad_buffer), CASE(keep_working), CASE(healthy),
    CASE(shift), CASE(two_tests), CASE(two_probes), CASE(half_done), CASE(halo_with_wrong_tag),
    CASE(sleeping_thread), CASE(no_such_peer), CASE(two_fields), CASE(exit_in_handler),
    CASE(crash_on_late_message), CASE(unreceived_buffer), CASE(unstarted_epoch),
};
/* clang-format on */

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    left = (rank + SIZE - 1) % SIZE;
    right = (rank + 1) % SIZE;
    MPI_Barrier(WORLD);
    puts("started");
    fflush(stdout);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    MPI_Finalize(); /* finalizes */
    return 0;
}
