/* Rank 0's first thread tests for a message while its other one is idle or, given "works", computes in short
 * tasks. Rank 1 sends only once its second thread has seen a file named go. */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile int arrived;

static void compute(void)
{
    for (volatile int i = 0; i < 5000; i++)
        continue;
}

static __attribute__((noinline)) void never_ready(void)
{
    while (access("go", F_OK) != 0)
        usleep(20000);
}

int main(int argc, char **argv)
{
    int level, rank, flag = 0;
    MPI_Request request;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    dprintf(STDOUT_FILENO, "started\n");
    if (rank == 1) {
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == 1)
            never_ready();
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        return MPI_Finalize();
    }
    MPI_Irecv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        while (!flag)
            MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        arrived = 1;
    } else {
        while (strcmp(argv[1], "works") == 0 && !arrived) {
#pragma omp task if (0)
            compute();
        }
    }
    return MPI_Finalize();
}
