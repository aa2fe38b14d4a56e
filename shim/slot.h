/* The calling thread's slot. The inline functions and macros are the hot path: plain stores, with no clock,
 * lock, atomic read-modify-write, system call or allocation. The rest is slow path, and keeps errno.
 *
 * A wrapper has this shape; the macros must expand in the function that calls the real one.
 *
 *     struct ht_slot *slot = ht_self;
 *     if (!ht_is_idle(slot))
 *         return slow(...);            first call of the thread, nested call, or shim disabled
 *     struct ht_call *call = ht_next_call(slot);
 *     call->arg[0] = ...;
 *     HT_ENTER(slot, call, HT_CALL_name);
 *     result = real(...);
 *     ht_leave(slot);                  or ht_leave_in_vain
 *
 * Where a few more instructions do not matter, HT_OPEN and ht_close cover every case. */
#ifndef HT_SLOT_H
#define HT_SLOT_H

#include "shim/arch/arch.h"

#define HT_EXPORT __attribute__((visibility("default")))
/* For wrappers that come in hundreds. They stay out of the code that the watchdog keeps in memory. */
#define HT_BULK __attribute__((section("ht_bulk")))
#define HT_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* Keeps the compiler from moving a slot's stores across the store that publishes them. */
#define HT_PUBLISH() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#pragma GCC visibility push(hidden)

/* Never NULL: a thread without a slot points at a read-only one whose anchor.frame is HT_NO_SLOT. */
extern __thread struct ht_slot *ht_self;
#define HT_NO_SLOT 1

/* Says whether the thread has a slot and is in no watched call. */
static inline bool ht_is_idle(const struct ht_slot *slot)
{
    return HT_LIKELY(slot->anchor.frame == 0);
}

/* Says whether the thread has a slot and is inside a watched call. */
static inline bool ht_is_inside(const struct ht_slot *slot)
{
    return slot->anchor.frame > HT_NO_SLOT;
}

/* Returns the record that the next outermost call fills, which is that of the open one while it lasts. */
static inline struct ht_call *ht_next_call(struct ht_slot *slot)
{
    return (struct ht_call *)((char *)slot->recent + (uint8_t)slot->done * (sizeof slot->recent / 256));
}

/* Opens an outermost call of manner POLL. Inside another call, set `inner_poll` and jump to the real one. */
#define HT_ENTER_POLL(slot, call_id)                                  \
    do {                                                              \
        (slot)->id = (call_id);                                       \
        HT_ARCH_SAVE_CALLER_SP((slot)->anchor);                       \
        HT_PUBLISH();                                                 \
        (slot)->anchor.frame = (uintptr_t)__builtin_frame_address(0); \
    } while (0)

/* Opens an outermost call of manner CALL or TEST, whose arguments are already in `call`. */
#define HT_ENTER(slot, call, call_id)                            \
    do {                                                         \
        (call)->id = (call_id);                                  \
        (call)->caller = (uintptr_t)__builtin_return_address(0); \
        HT_ENTER_POLL(slot, call_id);                            \
    } while (0)

/* Closes an outermost call that achieved something. */
static inline void ht_leave(struct ht_slot *slot)
{
    slot->anchor.frame = 0;
    slot->done += HT_DONE_STEP;
}

/* Closes an outermost test that found nothing. It takes no place among the recent calls. */
static inline void ht_leave_in_vain(struct ht_slot *slot)
{
    slot->anchor.frame = 0;
    slot->polls++;
}

/* Closes an outermost poll that reported `events` completions. */
static inline void ht_leave_poll(struct ht_slot *slot, unsigned events)
{
    ht_leave_in_vain(slot);
    slot->hits += events;
}

/* Starts the shim in this process if need be, gives the thread a slot, and forgets calls that it left by
 * longjmp or an exception from a frame no higher than `frame`. Returns NULL if the call should just be
 * passed through: the shim is disabled, or is itself the caller. */
struct ht_slot *ht_slot_acquire(uintptr_t frame);

/* A call opened by HT_OPEN. `slot` is NULL if the shim passes it through; `level` is 0 if outermost. */
struct ht_scope {
    struct ht_slot *slot;
    unsigned level;
};

/* Opens a call at whatever depth the thread is. `call` gives id, aux and arguments; its caller is filled in.
 */
#define HT_OPEN(call)                                                          \
    ({                                                                         \
        struct ht_anchor ht_here = {(uintptr_t)__builtin_frame_address(0), 0}; \
        HT_ARCH_SAVE_CALLER_SP(ht_here);                                       \
        (call)->caller = (uintptr_t)__builtin_return_address(0);               \
        ht_open(call, ht_here);                                                \
    })
struct ht_scope ht_open(const struct ht_call *call, struct ht_anchor anchor);
void ht_close(struct ht_scope scope, bool achieved);

/* Watchdog thread. Returns the thread that owns slot `index` of this process, or 0. */
int ht_slot_owner(unsigned index);

/* Watchdog thread. Returns one more than the highest index ever owned. */
unsigned ht_slots_used(void);

/* Gives up the calling thread's slot and semaphore, when the thread ends. */
void ht_slot_release(void);

/* In a forked child: no thread has a slot. */
void ht_slots_forget(void);

/* Makes the calling thread pass every call through, or stop doing so. Returns the former state. */
bool ht_slot_bypass(bool bypass);

#pragma GCC visibility pop
#endif
