/* The first thread computes and naps in turns, beside an OpenMP runtime and a listener. Prints how many naps
 * were cut short. */
#include <mpi.h>
#include <omp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>

static void *listen_for_message(void *unused)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv)
{
    int level, interrupted = 0;
    pthread_t listener;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    pthread_create(&listener, NULL, listen_for_message, NULL);
    for (double end = omp_get_wtime() + 5; omp_get_wtime() < end;) {
        for (double until = omp_get_wtime() + 1e-3; omp_get_wtime() < until;)
            continue;
        interrupted += poll(NULL, 0, 1) < 0;
    }
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    pthread_join(listener, NULL);
    printf("%d\n", interrupted);
    return MPI_Finalize();
}
