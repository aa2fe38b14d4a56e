/* In rank 1, a thread takes malloc's lock for good before MPI_Init. Run with MALLOC_ARENA_MAX=1. */
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sem_t stuck;

static ssize_t never_write(void *cookie __attribute__((unused)), const char *bytes __attribute__((unused)),
                           size_t size __attribute__((unused)))
{
    sem_post(&stuck);
    return pause();
}

/* malloc_stats prints while it holds the lock. */
static void *hold_lock(void *unused)
{
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = never_write});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    return unused;
}

int main(int argc, char **argv)
{
    const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    pthread_t thread;

    sem_init(&stuck, 0, 0);
    if (rank && strcmp(rank, "1") == 0 && pthread_create(&thread, NULL, hold_lock, NULL) == 0)
        sem_wait(&stuck);
    MPI_Init(&argc, &argv);
    return MPI_Finalize();
}
