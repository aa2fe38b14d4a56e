/* A plugin for solver_host.c that uses a real MPI. */
#include <mpi.h>
#include <stdio.h>

void solve(void)
{
    int started, part = 21, sum = 0;

    MPI_Initialized(&started);
    if (!started)
        MPI_Init(NULL, NULL);
    MPI_Allreduce(&part, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("parallel %d\n", sum);
}

int last_call(void)
{
    return MPI_Finalize();
}
