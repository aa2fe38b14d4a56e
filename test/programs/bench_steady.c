/* usage: bench_steady SECONDS REGISTRATIONS
 * A healthy job of two ranks, linked to bench_register.c's libibverbs. Prints both pids, and then meets every
 * 10 ms. */
#include <infiniband/verbs.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int rank;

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
    static char memory[1 << 16];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < atoi(argv[2]); i++)
        ibv_reg_mr_iova2(NULL, &memory[i], 1, 0, IBV_ACCESS_LOCAL_WRITE);
    meet_steadily(atoi(argv[1]));
    MPI_Finalize();
    return 0;
}
