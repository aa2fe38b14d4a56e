/* Tells a task runtime's idle workers, which spin, from threads that compute. Watchdog thread. */
#ifndef HT_WATCH_SPINNERS_H
#define HT_WATCH_SPINNERS_H

#include <stdbool.h>
#include <stdint.h>

/* Takes a few stacks of each running thread but those that `skip` names, until one shows the program's own
 * code. Returns the CPU time that idle workers have used since the last tick, or -1 if a thread is at work or
 * the process has no such runtime. `continued` says whether the last tick asked too. */
int64_t ht_spinners_cpu_ns(bool (*skip)(int tid), bool continued);

void ht_spinners_prefault(void);

#endif
