/* Gets hold of another thread of this process, to take its stack. Watchdog thread unless noted. */
#ifndef HT_CAPTURE_H
#define HT_CAPTURE_H

#include "shim/stack/stack.h"
#include "shim/state/slot.h"

/* What a thread in a signal handler offers about the place where it was interrupted. */
struct ht_interruption {
    int tid;
    struct ht_registers registers;
    struct ht_stack stack; /* empty unless it unwound itself */
};

/* Signal handler. Fills one in for the calling thread. */
void ht_interruption_take(struct ht_interruption *interruption, const ucontext_t *context);

/* Turns one into a stack, while its thread stays in the handler. */
void ht_interruption_unwind(const struct ht_interruption *interruption, const struct ht_slot *slot,
                            struct ht_stack *stack);

/* How far a capture may go. A signal cuts a sleep short, so it is for threads that are seen to run. */
enum ht_force {
    HT_FORCE_NONE,
    HT_FORCE_SIGNAL, /* if it is not asleep now */
    HT_FORCE_HOLD,   /* signal it even asleep, and never let it go on: the process is about to end */
};

struct ht_capture {
    const char *how; /* "signal", "proc", "frame", or NULL if there is no stack */
    uintptr_t sp;    /* or 0 */
    long syscall;    /* that it sleeps in, or -1 */
    uintptr_t arguments[4];
    struct ht_stack stack;
};

/* Takes a thread's stack, between ht_image_open and ht_image_close. `slot` is its slot, or NULL. */
void ht_capture(int tid, const struct ht_slot *slot, enum ht_force force, struct ht_capture *capture);

/* Return a thread's stack pointer, or 0 if it is not to be had. The first signals a thread that keeps
 * running. */
uintptr_t ht_capture_sp(int tid);
uintptr_t ht_capture_sleeping_sp(int tid);

/* Says whether a thread's stack is known for certain, and has no frame of the shim's. */
bool ht_capture_shows_no_wrapper(int tid);

/* Watches a thread for a moment. Returns true if it never slept, so that a signal is harmless. */
bool ht_thread_keeps_running(int tid);

void ht_capture_prefault(void);

#endif
