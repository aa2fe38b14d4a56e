#include "shim/slot.h"

#include "shim/gate.h"
#include "shim/log.h"
#include "shim/process.h"
#include "shim/program_threads.h"
#include "shim/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const struct ht_slot no_slot = {.anchor.frame = HT_NO_SLOT};

__thread struct ht_slot *ht_self = (struct ht_slot *)&no_slot;
static __thread bool bypassing;

static int owners[HT_MAX_SLOTS];
static unsigned used;

int ht_slot_owner(unsigned index)
{
    return HT_LOAD(owners[index]);
}

unsigned ht_slots_used(void)
{
    return HT_LOAD(used);
}

bool ht_slot_bypass(bool bypass)
{
    bool former = bypassing;
    bypassing = bypass;
    return former;
}

static struct ht_slot *claim(void)
{
    int tid = ht_gettid();

    for (unsigned index = 0; index < HT_MAX_SLOTS; index++) {
        if (!HT_CAS(owners[index], 0, tid))
            continue;
        memset(&ht_process->slots[index], 0, sizeof(struct ht_slot));
        for (unsigned seen; (seen = HT_LOAD(used)) <= index;)
            HT_CAS(used, seen, index + 1);
        return &ht_process->slots[index];
    }
    /* No watchdog sees this one, but its registrations still need serializing, and once only. */
    ht_note("slots", "more threads make watched calls than there are slots; the extra ones are not timed");
    struct ht_slot *slot = aligned_alloc(_Alignof(struct ht_slot), sizeof *slot);
    return slot ? memset(slot, 0, sizeof *slot) : NULL;
}

static void forget_abandoned_calls(struct ht_slot *slot, uintptr_t frame)
{
    if (slot->anchor.frame <= frame) {
        if (slot->anchor.frame || slot->depth) {
            slot->depth = slot->queued = 0;
            slot->anchor.frame = 0;
        }
        ht_gate_abandon(slot, 0);
        return;
    }
    for (unsigned depth; (depth = slot->depth) > 0;) {
        if (depth <= HT_MAX_NESTED && slot->nested_anchor[depth - 1].frame > frame)
            break;
        slot->depth = depth <= HT_MAX_NESTED ? depth - 1 : 0;
        ht_gate_abandon(slot, slot->depth + 1);
    }
}

struct ht_slot *ht_slot_acquire(uintptr_t frame)
{
    if (bypassing)
        return NULL;
    if (ht_self != &no_slot) {
        forget_abandoned_calls(ht_self, frame);
        if (ht_is_idle(ht_self))
            ht_process_catch_up();
        return ht_self;
    }

    int saved = errno;
    bypassing = true;
    struct ht_slot *slot = ht_process_start() ? claim() : NULL;
    if (slot) {
        ht_process_catch_up();
        ht_thread_adopt();
        ht_self = slot;
    }
    bypassing = false;
    errno = saved;
    return slot;
}

struct ht_scope ht_open(const struct ht_call *call, struct ht_anchor anchor)
{
    struct ht_slot *slot = ht_slot_acquire(anchor.frame);

    if (!slot)
        return (struct ht_scope){NULL, 0};
    if (ht_is_idle(slot)) {
        *ht_next_call(slot) = *call;
        slot->id = call->id;
        slot->anchor.caller_sp = anchor.caller_sp;
        HT_PUBLISH();
        slot->anchor.frame = anchor.frame;
        return (struct ht_scope){slot, 0};
    }

    unsigned depth = slot->depth;
    if (depth < HT_MAX_NESTED) {
        slot->nested[depth] = *call;
        slot->nested_anchor[depth] = anchor;
        slot->nested_entries++;
        HT_PUBLISH();
        slot->depth = depth + 1;
    }
    return (struct ht_scope){slot, depth + 1};
}

void ht_close(struct ht_scope scope, bool achieved)
{
    if (!scope.slot)
        return;
    scope.slot->depth = scope.level ? scope.level - 1 : 0;
    if (scope.level == 0 && achieved)
        ht_leave(scope.slot);
    else if (scope.level == 0)
        ht_leave_in_vain(scope.slot);
}

void ht_slot_release(void)
{
    struct ht_slot *slot = ht_self;

    if (slot == &no_slot)
        return;
    forget_abandoned_calls(slot, UINTPTR_MAX);
    ht_self = (struct ht_slot *)&no_slot;
    size_t index = ((uintptr_t)slot - (uintptr_t)ht_process->slots) / sizeof *slot;
    if (index >= HT_MAX_SLOTS) {
        free(slot);
        return;
    }
    /* A thread that lives for less than a tick is never sampled, but its work counts. */
    if (slot->done || slot->hits)
        HT_STORE(ht_node->active_at, ht_now_ms());
    HT_STORE(owners[index], 0);
}

void ht_slots_forget(void)
{
    ht_self = (struct ht_slot *)&no_slot;
    memset(owners, 0, sizeof owners);
    used = 0;
}
