#include "shim/watch/calls.h"

#include "shim/stack/stack.h"
#include "shim/state/slot.h"

/* `milliseconds` is negative for a call that has returned. */
static void describe(struct ht_text *json, const struct ht_call *call, int64_t milliseconds,
                     const struct ht_loop *loop)
{
    if (!ht_call_info(call->id)->name[0])
        return;
    ht_json_object(json, NULL);
    ht_json_call(json, call, milliseconds >= 0, loop);
    if (milliseconds >= 0)
        ht_json_seconds(json, "seconds", milliseconds);
    ht_json_end_object(json);
}

void ht_json_open_calls(struct ht_text *json, const struct ht_watch *watch)
{
    struct ht_slot slot = *watch->slot;
    bool polling = ht_watch_is_polling(watch) && slot.done == watch->last.done;
    bool same = slot.anchor.frame == watch->last.frame && slot.done == watch->last.done &&
                slot.polls == watch->last.polls;
    int64_t now = ht_sampled_at();

    ht_json_array(json, "calls");
    if (slot.anchor.frame || polling) {
        struct ht_loop loop = {&slot, slot.polls - watch->polls_before};
        struct ht_call call = *ht_next_call(&slot);
        if (ht_call_info(slot.id)->manner == HT_MANNER_POLL)
            call = (struct ht_call){.id = slot.id};
        describe(json, &call,
                 polling ? now - watch->polling_since
                 : same  ? now - watch->since
                         : 0,
                 polling ? &loop : NULL);
    }
    for (unsigned i = 0; slot.anchor.frame && i < slot.depth && i < HT_MAX_NESTED; i++)
        describe(json, &slot.nested[i],
                 same && slot.nested_entries == watch->last.nested_entries ? now - watch->nested_since : 0,
                 NULL);
    ht_json_end_array(json);
    if (polling)
        ht_json_bool(json, "polling", true);
    if (slot.anchor.frame && slot.queued)
        ht_json_bool(json, "queued", true);
    if (slot.inner_poll &&
        ht_class_waits_for_peers(ht_call_info(slot.id)->class)) /* else an earlier call's */
        ht_json_string(json, "inner_poll", ht_call_info(slot.inner_poll)->name);
    if (!slot.anchor.frame && !polling)
        ht_json_seconds(json, "outside", same ? now - watch->since : 0);
}

void ht_json_recent_calls(struct ht_text *json, const struct ht_watch *watch)
{
    struct ht_slot slot = *watch->slot;
    unsigned next = slot.done / HT_DONE_STEP;

    ht_json_array(json, "recent");
    for (unsigned age = 1; age < HT_RECENT; age++)
        describe(json, &slot.recent[(next - age) % HT_RECENT], -1, NULL);
    ht_json_end_array(json);
}
