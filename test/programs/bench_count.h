/* Counts the instructions of a statement under callgrind, in the calling thread alone. */
#ifndef BENCH_COUNT_H
#define BENCH_COUNT_H

#include <stdio.h>
#include <valgrind/callgrind.h>

enum { WARM_UP = 200, TIMES = 20000 };

static inline void dump_section(const char *name, int calls)
{
    char label[100];
    snprintf(label, sizeof label, "%d %s", calls * TIMES, name);
    CALLGRIND_DUMP_STATS_AT(label);
}

/* `calls` is how many watched calls the statement makes. */
#define COUNT(name, calls, ...)                                \
    do {                                                       \
        CALLGRIND_START_INSTRUMENTATION;                       \
        for (int pass = 0; pass < 2; pass++) {                 \
            for (int i = pass ? TIMES : WARM_UP; i > 0; i--) { \
                __VA_ARGS__;                                   \
            }                                                  \
            CALLGRIND_TOGGLE_COLLECT;                          \
        }                                                      \
        dump_section(name, calls);                             \
    } while (0)

#endif
