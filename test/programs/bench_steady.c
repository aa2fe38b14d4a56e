/* usage: bench_mpi pingpong | steady SECONDS
 * On two ranks. Prints the median one-way nanoseconds of an 8-byte message; or prints both pids, and then
 * meets every 10 ms. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCHES = 201, TRIPS = 2000 };

static int rank;

static void bind_to_own_core(void)
{
    cpu_set_t allowed, own;

    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == rank)
            CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

static int by_value(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static void ping_pong(void)
{
    long nanoseconds[BATCHES], ball = 0;

    bind_to_own_core();
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        for (int half = 0; half < 2 * TRIPS; half++) {
            if (half % 2 == rank)
                MPI_Send(&ball, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(&ball, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        nanoseconds[batch] = (long)((MPI_Wtime() - start) * 1e9);
    }
    qsort(nanoseconds, BATCHES, sizeof *nanoseconds, by_value);
    long median = nanoseconds[BATCHES / 2];
    if (rank == 0)
        printf("%.2f\n", (double)median / (2 * TRIPS));
}

/* Uses as many communicators and requests as a large program does. */
static void exchange_much(void)
{
    enum { COMMS = 32, REQUESTS = 512 };
    static MPI_Request requests[REQUESTS];
    static MPI_Status statuses[REQUESTS];
    static int in[REQUESTS];
    MPI_Comm comms[COMMS];

    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < REQUESTS; i++)
        MPI_Irecv(&in[i], 1, MPI_INT, !rank, i, comms[i % COMMS], &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < REQUESTS; i++)
        MPI_Send(&i, 1, MPI_INT, !rank, i, comms[i % COMMS]);
    MPI_Waitall(REQUESTS, requests, statuses);
}

static void meet_steadily(int seconds)
{
    int pid = getpid(), pids[2];

    exchange_much();
    MPI_Gather(&pid, 1, MPI_INT, pids, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0)
        dprintf(STDOUT_FILENO, "%d %d\n", pids[0], pids[1]);
    for (int i = 0; i < 100 * seconds; i++) {
        usleep(10000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 2 && strcmp(argv[1], "steady") == 0)
        meet_steadily(atoi(argv[2]));
    else
        ping_pong();
    MPI_Finalize();
    return 0;
}
