/* The faults that a thread has passed to the program's handlers. A handler may end the process, raise another
 * signal, return, or leave by longjmp, setcontext or an exception, all without the shim's knowing; so whether
 * one is still running is told from the thread's stack. */
#ifndef HT_SIGNAL_HANDLED_H
#define HT_SIGNAL_HANDLED_H

#include "shim/signal/fault_log.h"

/* Signal handler. Notes a fault of the calling thread, whose handler is about to run. */
void ht_handled_add(const struct ht_fault *fault);

/* Signal handler. Returns the calling thread's noted fault at the very place that `context` shows, or NULL.
 */
const struct ht_fault *ht_handled_at(const ucontext_t *context);

/* Any context. Returns the outermost fault whose handler is sure to be running on the calling thread, or
 * NULL. `context` is that of the signal being delivered, or NULL. */
const struct ht_fault *ht_handled_enclosing(const ucontext_t *context);

/* Watchdog thread. Says, once for each, whether the latest fault of any thread is `age_ms` old and a handler
 * is sure to be running still. If so, gives the outermost such fault and the place where it happened. */
bool ht_handled_is_unfinished(int64_t age_ms, struct ht_fault *fault, struct ht_registers *registers);

/* In a forked child. */
void ht_handled_forget(void);

#endif
