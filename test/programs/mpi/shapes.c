/* On two ranks. Rank 0 waits for ever on requests from calls that pass their arguments on the stack, and on
 * communicators so many that they collide in the shim's table. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { COMMS = 300, USED = 40, MOST = USED + 8 };

static int rank, count, in[MOST][8], out[MOST][8];
static MPI_Comm comms[COMMS];
static MPI_Request requests[MOST];

/* Rank 0 needs rank 1 for each. */
static void post(void)
{
    static const int ones[] = {1, 1}, places[] = {0, 1};

    MPI_Igather(in[0], 1, MPI_INT, out[0], 1, MPI_INT, 0, WORLD, &requests[0]);
    MPI_Iscatterv(in[1], ones, places, MPI_INT, out[1], 1, MPI_INT, 1, WORLD, &requests[1]);
    MPI_Ialltoallv(in[2], ones, places, MPI_INT, out[2], ones, places, MPI_INT, WORLD, &requests[2]);
    for (count = 3; count < 3 + USED; count++)
        MPI_Ireduce(in[count], out[count], 1, MPI_INT, MPI_SUM, 0, comms[COMMS + 2 - count],
                    &requests[count]);
#if MPI_VERSION >= 4 && !defined(OPEN_MPI)
    MPI_Isendrecv(in[count], 3, MPI_INT, !rank, 8 + rank, out[count], 3, MPI_INT, !rank, 9 - rank, WORLD,
                  &requests[count]);
    count++;
#endif
}

int main(int argc, char **argv)
{
    MPI_Status statuses[MOST];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < USED; i++)
        for (int barriers = i % 3; barriers > 0; barriers--)
            MPI_Barrier(comms[COMMS - 1 - i]);

    /* A handle's first use takes another path than its later ones. */
    post();
    MPI_Waitall(count, requests, statuses);
    puts("started");
    fflush(stdout);
    while (rank != 0)
        pause();
    post();
    MPI_Waitall(count, requests, statuses);
    return 0;
}
