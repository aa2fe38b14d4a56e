/* The record of a fault. */
#ifndef HT_FAULT_LOG_H
#define HT_FAULT_LOG_H

#include "shim/stack/capture.h"

struct ht_fault {
    int signal, code, sender;
    uintptr_t address;
    int64_t began_us;
    size_t overflowed; /* the size of the stack, if so */
    bool unfinished;
    struct ht_interruption where;
};

/* Signal handler. Logs a fault of the calling thread and the end of the process, by signal if `end_signal` is
 * not 0; in a process with no watchdog too. Takes a bounded time. `fault` must be static. */
void ht_fault_log_fatal(struct ht_fault *fault, const ucontext_t *context, int end_signal);

/* Watchdog thread. Logs a fault whose `where` is filled in. */
void ht_fault_log(void *fault);

#endif
