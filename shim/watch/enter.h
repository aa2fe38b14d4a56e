/* The slow way into a watched call, which serves a thread's first call and nested ones. errno is kept. */
#ifndef HT_WATCH_ENTER_H
#define HT_WATCH_ENTER_H

#include "shim/state/slot.h"

/* Starts the shim in this process if need be, gives the thread a slot, and forgets calls that it left by
 * longjmp or an exception from a frame no higher than `frame`. Returns NULL if the call should just be
 * passed through: the shim is disabled, or is itself the caller. */
struct ht_slot *ht_slot_acquire(uintptr_t frame);

/* Hot path. Opens an outermost call. */
static inline void ht_enter(struct ht_slot *slot, const struct ht_call *call, struct ht_anchor anchor)
{
    *ht_next_call(slot) = *call;
    slot->id = call->id;
    slot->anchor.caller_sp = anchor.caller_sp;
    HT_PUBLISH();
    slot->anchor.frame = anchor.frame;
}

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

/* Closes a test that is neither progress nor waiting, as of something that was complete already. */
void ht_close_idly(struct ht_scope scope);

#endif
