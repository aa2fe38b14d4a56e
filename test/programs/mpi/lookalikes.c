/* Four ranks whose hang looks like a certain deadlock, or like one place, and is not. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline)) static void

static int rank, value;
static volatile int forever = 1;

static void *receive_from(void *peer)
{
    MPI_Recv(&value, 1, MPI_INT, *(int *)peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

/* MPICH numbers communicators in a row, so handle plus peer is the same for both of rank 0's probes. */
NAMED twin_probes(void)
{
    MPI_Comm copies[2];
    int found;

    MPI_Comm_dup(MPI_COMM_WORLD, &copies[0]);
    MPI_Comm_dup(MPI_COMM_WORLD, &copies[1]);
    while (rank == 2 && forever)
        continue;
    if (rank != 0)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, copies[1], MPI_STATUS_IGNORE);
    for (; forever; usleep(5000))
        for (int i = 0; i < 2; i++)
            MPI_Iprobe(2 - i, 0, copies[i], &found, MPI_STATUS_IGNORE);
}

/* Rank 0's main thread sleeps on a futex, as in a join, but will wake by itself. */
NAMED timed_wait(void)
{
    int peer = !rank;
    pthread_t thread;
    sem_t never;

    if (rank != 0)
        receive_from(&peer);
    pthread_create(&thread, NULL, receive_from, &peer);
    sem_init(&never, 0, 0);
    sem_timedwait(&never, &(struct timespec){.tv_sec = time(NULL) + 1000});
}

NAMED same_function(void)
{
    while (rank == 2 && forever) /* spins */
        continue;
    MPI_Barrier(MPI_COMM_WORLD);
    forever = 0;
}

int main(int argc, char **argv)
{
    int level;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    dprintf(STDOUT_FILENO, "started\n");
    if (strcmp(argv[1], "twin_probes") == 0)
        twin_probes();
    else if (strcmp(argv[1], "timed_wait") == 0)
        timed_wait();
    else
        same_function();
    MPI_Finalize();
    return 0;
}
