#include "shim/watch/abandoned.h"

#include "shim/base/peek.h"
#include "shim/stack/capture.h"

enum { LOOKS = 3 };

/* A wrapper's frame is live while the stack pointer is below it and it still holds its return address. */
static bool is_abandoned(uintptr_t frame, uintptr_t caller, uintptr_t sp)
{
    uintptr_t saved;
    if (caller &&
        (!ht_peek(frame + sizeof saved, &saved, sizeof saved) || ht_arch_code_address(saved) != caller))
        return true;
    return sp > frame && sp - frame < (uintptr_t)1 << 16; /* further off may be a signal's stack */
}

/* A poll keeps no return address, and later polls at the same depth pass for nested ones. One look may find
 * the thread in the wrapper of such a poll, or get no answer. */
static bool has_left_poll(int tid)
{
    for (int look = 0; look < LOOKS; look++)
        if (ht_capture_shows_no_wrapper(tid))
            return true;
    return false;
}

unsigned ht_live_calls(struct ht_slot *slot, uintptr_t frame, unsigned depth, bool thorough)
{
    int tid = HT_LOAD(slot->tid);
    uintptr_t caller = ht_call_info(slot->id)->manner == HT_MANNER_POLL ? 0 : ht_next_call(slot)->caller;
    uintptr_t sp = thorough ? ht_capture_sp(tid) : ht_capture_sleeping_sp(tid);

    if (is_abandoned(frame, caller, sp) || (thorough && !caller && has_left_poll(tid)))
        return 0;
    unsigned live = 1;
    while (live <= depth &&
           !is_abandoned(slot->nested_anchor[live - 1].frame, slot->nested[live - 1].caller, sp))
        live++;
    return live;
}
