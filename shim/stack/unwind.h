/* Turns what is known about another thread into its stack. */
#ifndef HT_UNWIND_H
#define HT_UNWIND_H

#include "shim/base/arch.h"
#include "shim/stack/stack.h"

/* Slow path, before the watchdog starts. Takes up libunwind, if it can be had. */
void ht_unwind_load(void);

/* Watchdog thread, at its start. Makes all that unwinding touches present in memory. */
void ht_unwind_prepare(void);

/* Returns "libunwind", or "glibc" for libgcc's unwinder, which glibc uses too. */
const char *ht_unwinder_name(void);

/* Signal handler. Takes the calling thread's stack with libgcc, however damaged it is: from the frame that
 * was interrupted at `from`, or all of it if that is 0. */
void ht_unwind_self(uintptr_t from, struct ht_stack *stack);

/* Signal handler. libgcc can unwind only the calling thread, so where it is the unwinder, this takes the
 * stack from the interrupted frame outwards. Otherwise it leaves the stack empty. */
void ht_unwind_own(const ucontext_t *context, struct ht_stack *stack);

/* Signal handler, for a fault. Does not return if the fault came from ht_unwind_self. */
void ht_unwind_rescue(void);

/* Watchdog thread, between ht_image_open and ht_image_close. Walks from `registers`, which may be NULL or
 * hold no more than pc and sp. `anchors` are the thread's open wrappers, outermost first. */
void ht_unwind(const struct ht_registers *registers, const struct ht_anchor *anchors, unsigned anchor_count,
               struct ht_stack *stack);

#endif
