/* Counts the instructions of a call under callgrind, in the calling thread alone. */
#ifndef BENCH_COUNT_H
#define BENCH_COUNT_H

#include <stdio.h>
#include <valgrind/callgrind.h>

enum { WARM_UP = 200, TIMES = 5000 };

static inline void dump_section(const char *name)
{
    char label[100];
    snprintf(label, sizeof label, "%d %s", TIMES, name);
    CALLGRIND_DUMP_STATS_AT(label);
}

/* Repeats three expressions, and counts the second. */
#define COUNT_BETWEEN(name, before, counted, after)         \
    do {                                                    \
        CALLGRIND_START_INSTRUMENTATION;                    \
        for (int i = 0; i < WARM_UP; i++)                   \
            (void)(before), (void)(counted), (void)(after); \
        for (int i = 0; i < TIMES; i++) {                   \
            (void)(before);                                 \
            CALLGRIND_TOGGLE_COLLECT;                       \
            (void)(counted);                                \
            CALLGRIND_TOGGLE_COLLECT;                       \
            (void)(after);                                  \
        }                                                   \
        dump_section(name);                                 \
    } while (0)

#define COUNT(name, counted) COUNT_BETWEEN(name, (void)0, counted, (void)0)

#endif
