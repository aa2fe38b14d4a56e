/* Times bursts of registrations: without the shim, with it, and under a bare mutex. The three take turns in
 * the same processes, so that drift affects them alike. Samples are printed as "NAME VARIANT NANOSECONDS". */
#ifndef BENCH_BURST_H
#define BENCH_BURST_H

#include "burst.h"

#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

enum { PLAIN, SHIM, MUTEX, VARIANTS };
static const char *const variants[VARIANTS] = {"plain", "shim", "mutex"};

/* The program defines these. */
static void pin(int wrapped, void *pages, size_t size);
static void unpin(int wrapped, void *pages);

static struct {
    pthread_mutex_t mutex;
    double began[PROCESSES], ended[PROCESSES];
} * shared;

static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* libc's own dlsym gives the library's own function. */
static inline void *from_library(const char *soname, const char *name, int wrapped)
{
    __typeof__(dlsym) *find = wrapped ? (void *)dlsym : dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym");
    return find(dlopen(soname, RTLD_NOW), name);
}

static inline double burst_length(void)
{
    double first = shared->began[0], last = shared->ended[0];
    for (int rank = 1; rank < PROCESSES; rank++) {
        first = shared->began[rank] < first ? shared->began[rank] : first;
        last = shared->ended[rank] > last ? shared->ended[rank] : last;
    }
    return last - first;
}

static inline void time_bursts(int rank, pthread_barrier_t *barrier, size_t size, int rounds)
{
    void *pages = map_touched(size, MAP_PRIVATE);

    for (int round = 0; round < rounds * VARIANTS; round++) {
        int variant = round % VARIANTS;

        pthread_barrier_wait(barrier);
        shared->began[rank] = now();
        if (variant == MUTEX)
            pthread_mutex_lock(&shared->mutex);
        pin(variant == SHIM, pages, size);
        if (variant == MUTEX)
            pthread_mutex_unlock(&shared->mutex);
        shared->ended[rank] = now();
        pthread_barrier_wait(barrier);
        if (rank == 0)
            printf("burst_%zu %s %f\n", size >> 10, variants[variant], burst_length());
        unpin(variant == SHIM, pages);
    }
    munmap(pages, size);
}

/* Like burst, for `work` that calls time_bursts. */
static inline int timed_burst(void (*work)(int rank, pthread_barrier_t *barrier))
{
    pthread_mutexattr_t across;

    pthread_mutexattr_init(&across);
    pthread_mutexattr_setpshared(&across, PTHREAD_PROCESS_SHARED);
    shared = map_touched(sizeof *shared, MAP_SHARED);
    pthread_mutex_init(&shared->mutex, &across);
    return burst(work);
}

#endif
