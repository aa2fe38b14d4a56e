/* Counts the instructions of MPI calls on one rank, where none has to wait. */
#include "test/programs/bench_count.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

int main(int argc, char **argv)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm copy;
    double out = 1, in;
    int flag;

    MPI_Init(&argc, &argv);
    MPI_Comm_dup(WORLD, &copy);
    COUNT("Barrier", 1, MPI_Barrier(WORLD));
    COUNT("Allreduce", 1, MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, WORLD));
    COUNT("Bcast on a duplicate", 1, MPI_Bcast(&out, 1, MPI_DOUBLE, 0, copy));
    COUNT("Sendrecv", 1, MPI_Sendrecv(&out, 1, MPI_DOUBLE, 0, 0, &in, 1, MPI_DOUBLE, 0, 0, WORLD, statuses));
    COUNT("Irecv, Send, Wait (mean)", 3, MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, WORLD, requests),
          MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, WORLD), MPI_Wait(requests, statuses));
    COUNT("Isend, Recv, Wait (mean)", 3, MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, WORLD, requests),
          MPI_Recv(&in, 1, MPI_DOUBLE, 0, 0, WORLD, statuses), MPI_Wait(requests, statuses));
    COUNT("Irecv, Isend, Waitall (mean)", 3, MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, WORLD, &requests[0]),
          MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, WORLD, &requests[1]), MPI_Waitall(2, requests, statuses));
    COUNT("Iprobe in vain", 1, MPI_Iprobe(0, 1, WORLD, &flag, statuses));
    MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, WORLD, requests);
    COUNT("Test in vain", 1, MPI_Test(requests, &flag, statuses));
    MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, WORLD);
    MPI_Wait(requests, statuses);
    MPI_Finalize();
    return 0;
}
