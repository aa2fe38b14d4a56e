/* Eight processes that act together. */
#ifndef BURST_H
#define BURST_H

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROCESSES 8

static inline void *map_touched(size_t size, int sharing)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

/* Runs `work` in each process, and returns how many of them failed. */
static inline int burst(void (*work)(int rank, pthread_barrier_t *barrier))
{
    pthread_barrier_t *barrier = map_touched(sizeof *barrier, MAP_SHARED);
    pthread_barrierattr_t shared;
    int failed = 0;

    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier, &shared, PROCESSES);
    for (int rank = 0; rank < PROCESSES; rank++) {
        if (fork() == 0) {
            work(rank, barrier);
            exit(0);
        }
    }
    for (int status; wait(&status) > 0;)
        failed += status != 0;
    return failed;
}

#endif
