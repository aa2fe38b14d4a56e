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
 * Where a few more instructions do not matter, HT_OPEN and ht_close (shim/watch/enter.h) cover every case. */
#ifndef HT_SLOT_H
#define HT_SLOT_H

#include "shim/base/api.h"
#include "shim/base/arch.h"
#include "shim/base/system.h"

#define HT_RECENT 8                    /* a power of two */
#define HT_DONE_STEP (256 / HT_RECENT) /* so that one byte of a slot's `done` is a place in the ring */
#define HT_TEST_BITS 5
#define HT_MAX_NESTED 3

/* What a thread's tests were about, by the hash of their keys, and its `polls` at each one's last use. */
struct ht_tests {
    uint32_t keys[1 << HT_TEST_BITS], ids[1 << HT_TEST_BITS], used_at[1 << HT_TEST_BITS];
    uint32_t displaced_at; /* when a key last took another's place */
};

/* Written by its thread with plain stores, and sampled by the watchdog. Slots are reused, and never freed. */
struct ht_slot {
    struct ht_anchor anchor; /* of the outermost open call */
    uint32_t id;             /* that call, or else the last one */
    uint32_t done;           /* outermost calls completed, times HT_DONE_STEP */
    uint32_t polls;          /* outermost tests that returned in vain, and all outermost polls */
    uint32_t hits;           /* sum of what those polls reported as done */
    uint32_t idle_tests;     /* outermost tests of what was complete already */
    uint32_t inner_poll;     /* the last poll made inside another call */
    uint32_t depth;          /* open calls in `nested` */
    uint32_t nested_entries;
    uint32_t queued;                  /* nonzero while waiting for a semaphore */
    uint32_t registering;             /* 1 + the level of the call that is registering in the driver, or 0 */
    uint64_t ticket;                  /* its ticket for the process's semaphore, or 0 */
    uint64_t held;                    /* what it holds of a semaphore of the node, or 0 */
    struct ht_call recent[HT_RECENT]; /* a ring; `done` points at the open call or last vain test */
    struct ht_call nested[HT_MAX_NESTED];
    struct ht_anchor nested_anchor[HT_MAX_NESTED];
    struct ht_tests tests; /* shows a loop that tests several things in turn */

    /* These outlast a thread. */
    int tid; /* 0 if the slot is free, and -1 while it is being claimed */
    struct ht_slot *next;
    uint64_t watch[48]; /* room for the watchdog's notes: it must not allocate, since mmap can block */
};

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

/* A call opened by HT_OPEN. `slot` is NULL if the shim passes it through; `level` is 0 if outermost. */
struct ht_scope {
    struct ht_slot *slot;
    unsigned level;
};

/* Slow path. Makes a slot the calling thread's `ht_self`. Returns false if there is no memory for one. */
bool ht_slot_claim(void);

/* Slow path. Gives it up, for a later thread. */
void ht_slot_release(void);

/* Any context. Returns the newest slot, from which `next` leads to all others; those with no `tid` are free.
 */
struct ht_slot *ht_slots(void);

/* Any context. Returns a thread's slot, or NULL. */
struct ht_slot *ht_slot_of(int tid);

/* How many live threads have made watched calls and got no slot, so that what they do is unknown. */
extern uint32_t ht_untimed_threads;

/* In a forked child: no thread has a slot. */
void ht_slots_forget(void);

/* Set while the thread passes every call through, as the shim's own do. */
extern __thread bool ht_bypassing;

#pragma GCC visibility pop

#endif
