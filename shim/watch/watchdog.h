/* The thread that times the calls. It touches only prefaulted memory and /proc, and never calls CUDA, MPI or
 * UCX. */
#ifndef HT_WATCHDOG_H
#define HT_WATCHDOG_H

#include <stdbool.h>
#include <stdint.h>

/* On the thread, while the program's first watched call waits. */
void ht_watchdog_prepare(void);

/* Its body; returns once ht_watchdog_stop is called. */
void ht_watchdog_run(void);
void ht_watchdog_stop(void);

/* Signal handler. Has the watchdog run `work`, which gets its stack and its rights, and waits for that for a
 * bounded time. `context` must stay valid even after a timeout. Returns false if it was not done. */
bool ht_watchdog_delegate(void (*work)(void *context), void *context);

/* Any context but the hot path, before the calling thread aborts the process or its communication. A watchdog
 * of the program's, such as PyTorch's, does that at its own timeout; then this has the stall and all stacks
 * logged first, and returns true. */
bool ht_watchdog_give_up(void);

#endif
