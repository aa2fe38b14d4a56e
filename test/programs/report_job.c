/* MPI jobs for the tests of the report. The argument picks what goes wrong, always on rank 1. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

static volatile int *volatile nowhere;
static volatile long rounds;

static OWN_FRAME void wait_for_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(20000); /* asleep */
}

static OWN_FRAME void refine_mesh(void)
{
    while (rounds >= 0)
        rounds++;
}

static OWN_FRAME void *listen_for_orders(void *unused)
{
    int order;
    MPI_Recv(&order, 1, MPI_INT, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* listens */
    return unused;
}

static void work_beside_listener(int rank)
{
    pthread_t listener;
    int done = 0;

    pthread_create(&listener, NULL, listen_for_orders, NULL);
    while (!done) {
        done = access("go", F_OK) == 0;
        MPI_Bcast(&done, 1, MPI_INT, 0, MPI_COMM_WORLD);
        usleep(1000);
    }
    MPI_Send(&done, 1, MPI_INT, rank, 99, MPI_COMM_WORLD);
    pthread_join(listener, NULL);
}

static OWN_FRAME void step(const char *mode, int rank)
{
    int sum = 0;

    if (strcmp(mode, "listen") == 0)
        work_beside_listener(rank);
    else if (rank == 1 && strcmp(mode, "spin") == 0)
        refine_mesh(); /* refines */
    else if (rank == 1 && strcmp(mode, "crash") == 0)
        *nowhere = rank; /* crashes */
    else if (rank == 1 && strcmp(mode, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7); /* aborts */
    else if (rank == 1 && strcmp(mode, "sleep") == 0)
        wait_for_file("go");
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* reduces */
    rounds += sum;
}

/* Fills the ring of recent calls with arguments that differ from rank to rank, as a real solver's do. */
static void exchange_halos(int rank)
{
    int size;
    int halo;

    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int tag = 0; tag < 8; tag++)
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, tag, &halo, 1, MPI_INT, (rank + size - 1) % size,
                     tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int rank;
    int provided;

    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "listen") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    exchange_halos(rank);
    printf("ready %d\n", rank);
    fflush(stdout);
    for (int i = 1; i < argc; i++)
        step(argv[i], rank);
    MPI_Finalize();
    return 0;
}
