#ifndef HT_BASE_CLOCK_H
#define HT_BASE_CLOCK_H

#include <time.h>

/* Monotonic time in seconds. */
static inline double ht_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
