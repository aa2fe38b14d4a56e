/* The semaphores: the process's, which every registration takes first, and the node's two. Slow path, inside
 * an open call; errno is kept. */
#ifndef HT_PIN_SEMAPHORE_H
#define HT_PIN_SEMAPHORE_H

#include "shim/state/layout.h"
#include "shim/state/slot.h"

/* Waits for the process's semaphore, as below. */
bool ht_semaphore_acquire_local(struct ht_scope scope);

/* Waits for one of the node's, but only for a bounded time behind any one holder. Returns true if the caller
 * must release it: false if its thread holds one already, or if it goes ahead without. */
bool ht_semaphore_acquire(struct ht_scope scope, enum ht_semaphore which);
void ht_semaphore_release(void);

/* Says whether the calling thread holds one of the node's. */
bool ht_semaphore_is_held(void);

/* Any thread. Releases what the thread of `slot` acquired in a call at `level` or deeper, which it has left
 * without returning. */
void ht_semaphore_abandon(struct ht_slot *slot, unsigned level);

/* Has the node's registrations of private memory take its semaphore too, from now on; and says whether they
 * must. That lasts as long as any process that has heard of it. */
void ht_semaphore_widen(void);
bool ht_semaphore_is_widened(void);

/* Any context. Returns the longest wait behind one holder. */
int64_t ht_semaphore_patience_ms(void);

/* Watchdog thread, each tick. Ends this process's waits behind a holder that has outlasted that. */
void ht_semaphores_watch(int64_t now);

/* Any context, as the process ends. The last process to do this removes a semaphore. */
void ht_semaphores_close(void);

/* In a forked child, which holds none. */
void ht_semaphores_forget(void);

#endif
