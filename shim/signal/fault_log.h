/* The record of a fault. */
#ifndef HT_FAULT_LOG_H
#define HT_FAULT_LOG_H

#include "shim/stack/capture.h"

struct ht_fault {
    int signal, code, sender, tid;
    uintptr_t address, pc, sp;
    int64_t began_us;
    size_t overflowed;         /* the size of the stack, if so */
    const ucontext_t *context; /* in the kernel's signal frame */
    uintptr_t alternate_stack; /* its base, if the signal took the thread there; else 0 */
    uintptr_t handler;         /* the program's, or 0 */
    bool blocks_signal;        /* while that runs */
    bool gave_up;              /* it is the abort of a watchdog of the program's */
};

/* Signal handler, once. Logs a fault of the calling thread and the end of the process, by signal if
 * `end_signal` is not 0; in a process with no watchdog too. Takes a bounded time. */
void ht_fault_log_fatal(const struct ht_fault *fault, int end_signal);

/* Watchdog thread. Logs a fault whose handler is still running. */
void ht_fault_log_unfinished(const struct ht_fault *fault, const struct ht_registers *registers);

#endif
