/* The node-local semaphores. Slow path, inside an open call; errno is kept. */
#ifndef HT_GATE_H
#define HT_GATE_H

#include "shim/state/layout.h"
#include "shim/state/slot.h"

/* Waits for a turn, for a bounded time. Returns true if the caller must call ht_gate_leave: false if its
 * thread holds a semaphore already, or if it goes ahead without one. */
bool ht_gate_enter(struct ht_scope scope, enum ht_gate gate);
void ht_gate_leave(void);

/* Says whether the calling thread holds a semaphore. */
bool ht_gate_is_held(void);

/* Any thread. Releases what the thread of `slot` took in a call at `level` or deeper, which it has left
 * without returning. */
void ht_gate_abandon(struct ht_slot *slot, unsigned level);

/* Any context. Returns the longest wait behind one holder. */
int64_t ht_gate_patience_ms(void);

/* Watchdog thread, each tick. Ends this process's waits behind a holder that has died, or outlasted that. */
void ht_gates_watch(int64_t now);

/* In a forked child, which inherits no turn. */
void ht_gates_forget(void);

#endif
