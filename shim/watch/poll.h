/* The wrapper of a call of manner POLL. Hot path: it runs millions of times a second, often inside an MPI
 * call whose cost it adds to. */
#ifndef HT_HOOKS_POLL_H
#define HT_HOOKS_POLL_H

#include "shim/watch/enter.h"

#define HT_UNWRAP(...) __VA_ARGS__

/* Defines the static function `name`, which calls the pointer `real`. `completions` is an expression of
 * `result`. It comes in three parts because the compiler would otherwise build a frame for a nested poll too.
 * Keeping the slot on the stack is cheaper than freeing a register for it. */
#define HT_DEFINE_POLL(type, name, id, real, parameters, arguments, completions)                         \
    static __attribute__((noinline)) type name##_outermost(HT_UNWRAP parameters, struct ht_slot *slot)   \
    {                                                                                                    \
        struct ht_slot *volatile kept = slot;                                                            \
        HT_ENTER_POLL(slot, id);                                                                         \
        type result = (real)arguments;                                                                   \
        ht_leave_poll(kept, completions);                                                                \
        return result;                                                                                   \
    }                                                                                                    \
    static __attribute__((noinline)) type name##_first parameters                                        \
    {                                                                                                    \
        struct ht_slot *slot = ht_slot_acquire((uintptr_t)__builtin_frame_address(0));                   \
        return slot && ht_is_idle(slot) ? name##_outermost(HT_UNWRAP arguments, slot) : (real)arguments; \
    }                                                                                                    \
    static inline __attribute__((always_inline)) type name parameters                                    \
    {                                                                                                    \
        struct ht_slot *slot = ht_self;                                                                  \
        if (HT_LIKELY(ht_is_inside(slot))) {                                                             \
            slot->inner_poll = (id);                                                                     \
            return (real)arguments;                                                                      \
        }                                                                                                \
        if (HT_LIKELY(slot->anchor.frame != HT_NO_SLOT))                                                 \
            return name##_outermost(HT_UNWRAP arguments, slot);                                          \
        return name##_first arguments;                                                                   \
    }

#endif
