/* Finds the calls that a thread has left by longjmp or an exception. Watchdog thread. */
#ifndef HT_WATCH_ABANDONED_H
#define HT_WATCH_ABANDONED_H

#include "shim/state/slot.h"

/* Returns how many of a slot's 1 + `depth` open calls, from the outermost at `frame`, are still on its
 * thread's stack. With `thorough`, a running thread is signalled to learn its stack pointer. */
unsigned ht_live_calls(struct ht_slot *slot, uintptr_t frame, unsigned depth, bool thorough);

#endif
