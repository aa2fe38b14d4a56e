/* A stall that no other rule explains. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/translators.h"

#include <ctype.h>
#include <string.h>

#define KINDS_SHOWN 4

/* Stalls in one call, made from one place. */
struct kind {
    const struct ht_event *first;
    struct ht_ranks ranks;
};

struct kinds {
    struct kind **items;
    size_t count, capacity;
};

static const struct ht_value *stalled_call(const struct ht_event *stall)
{
    const struct ht_value *calls = ht_get(stall->record, "calls");
    for (size_t i = 0; i < ht_length(calls); i++)
        if (ht_string(ht_at(calls, i), "name") == ht_string(stall->record, "call"))
            return ht_at(calls, i);
    return NULL;
}

/* The snapshot's entry has the stack and the thread's state, which the stall's record lacks. */
static const struct ht_value *thread_of(const struct ht_case *c, const struct ht_event *stall)
{
    const struct ht_view *view = &c->episode->ranks[stall->process->rank];
    for (size_t i = 0; view->process == stall->process && view->snapshot && i < view->snapshot->threads.count;
         i++)
        if (view->snapshot->threads.items[i].tid == ht_int(stall->record, "tid", -1))
            return view->snapshot->threads.items[i].record;
    return stall->record;
}

static int rarest_first(const void *a, const void *b)
{
    return HT_COMPARE((*(struct kind *const *)a)->ranks.count, (*(struct kind *const *)b)->ranks.count);
}

static struct kinds kinds_of(const struct ht_case *c)
{
    struct kinds kinds = {0};
    struct ht_map known = {0};

    for (size_t i = 0; i < c->episode->stalls.count; i++) {
        const struct ht_event *stall = c->episode->stalls.items[i];
        const char *at = ht_string(ht_at(ht_get(stall->record, "calls"), 0), "at");
        struct kind **kind =
            (struct kind **)ht_map_at(&known, (uintptr_t)ht_string(stall->record, "call"), (uintptr_t)at);
        if (!*kind) {
            *kind = HT_NEW(struct kind, 1);
            (*kind)->first = stall;
            HT_PUSH(kinds, *kind);
        }
        if (stall->process->rank < (*kind)->first->process->rank)
            (*kind)->first = stall;
        HT_PUSH((*kind)->ranks, stall->process->rank);
    }
    for (size_t i = 0; i < kinds.count; i++)
        ht_ranks_settle(&kinds.items[i]->ranks);
    HT_SORT(kinds, rarest_first);
    return kinds;
}

static const char *thread_state(const struct ht_value *thread)
{
    const char *states = ht_string(thread, "states");
    const char *wchan = ht_string(thread, "wchan");
    const char *file = ht_string(thread, "file");
    size_t samples = strlen(states);

    if (ht_flag(thread, "queued"))
        return ", queued for hangtrap's semaphore";
    if (samples && strspn(states, "R") == samples)
        return ", spinning";
    if (!samples || (strspn(states, "S") < samples && strspn(states, "D") < samples))
        return "";
    return ht_sprintf(", %s%s%s%s%s", *states == 'D' ? "blocked in the kernel (state D)" : "asleep",
                      *wchan ? " in " : "", wchan, *file ? " on " : "", file);
}

static void describe_kind(const struct ht_case *c, struct ht_finding *finding, const struct kind *kind)
{
    const struct ht_value *record = kind->first->record;
    const struct ht_value *call = stalled_call(kind->first);
    const struct ht_value *outermost = ht_at(ht_get(record, "calls"), 0);
    const struct ht_value *thread = thread_of(c, kind->first);
    const struct ht_frame *place = ht_place_of(c->job, thread);
    bool several = kind->ranks.count > 1;

    ht_evidence(finding, "%s %s %s%s%s%s%s%s.", ht_capital(ht_ranks_text(&kind->ranks)),
                ht_flag(record, "polling") ? "polled" : "waited in",
                call && !several ? ht_call_text(call) : ht_string(record, "call"),
                call && call != outermost ? " under " : "",
                call && call != outermost ? ht_string(outermost, "name") : "", place ? " from " : "",
                place ? ht_frame_text(place) : "", several ? "" : thread_state(thread));
    if (several && (ht_length(ht_get(call, "args")) || *thread_state(thread)))
        ht_evidence(finding, "    rank %d: %s%s", kind->first->process->rank,
                    call ? ht_call_text(call) : ht_string(record, "call"), thread_state(thread));
}

static void describe_the_rest(const struct ht_case *c, struct ht_finding *finding)
{
    struct ht_ranks rest = {0};
    for (int rank = 0; rank < c->job->size; rank++)
        if (!c->episode->ranks[rank].stall && c->episode->ranks[rank].thread)
            ht_ranks_add(&rest, rank);
    if (!rest.count)
        return;
    const struct ht_frame *place = ht_place_of(c->job, c->episode->ranks[rest.items[0]].thread->record);
    const char *who = rest.count > 1 ? ht_sprintf("rank %d", rest.items[0]) : "it";
    ht_evidence(finding, "%s logged no stall%s.", ht_capital(ht_ranks_text(&rest)),
                place ? ht_sprintf("; %s was in %s", who, ht_frame_text(place)) : "");
}

/* Names a wait that is held up by nothing but a transfer. */
static void describe_transfer(struct ht_case *c, struct ht_finding *finding)
{
    const struct ht_graph *graph = ht_graph_of(c);

    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_operations *operations = &graph->vertices.items[rank].operations;
        const struct ht_operation *largest = operations->items;
        size_t matched = 0;

        for (; matched < operations->count && operations->items[matched].match == HT_MATCHED; matched++)
            if (operations->items[matched].bytes > largest->bytes)
                largest = &operations->items[matched];
        if (matched && matched == operations->count && !graph->vertices.items[rank].partial) {
            ht_evidence(
                finding, "Rank %d's %s has its matching %s, so the transfer is slow or the network at fault.",
                rank, ht_operation_text(c->job, largest), largest->kind == HT_OP_SEND ? "receive" : "send");
            return;
        }
    }
}

/* Where the others wait for the ranks in one call, that call is the one to look at. Returns advice about it,
 * or NULL. */
static const char *describe_waiters(struct ht_case *c, struct ht_finding *finding, const struct kind *kind)
{
    const struct ht_value *call = stalled_call(kind->first);
    const struct ht_translator *api = ht_translator_of(call);
    struct ht_finding holdouts = {.ranks = kind->ranks};

    ht_evidence_waiters(c, &holdouts);
    if (!holdouts.evidence.count)
        return NULL;
    HT_PUSH(finding->evidence, holdouts.evidence.items[0]);
    return api && api->advice_for ? api->advice_for(call) : NULL;
}

static const char *timeout_variable(const struct ht_event *stall)
{
    char name[64];
    HT_FORMAT(name, ht_get(stall->record, "class") ? "HANGTRAP_TIMEOUT_%s" : "HANGTRAP_TIMEOUT%s",
              ht_string(stall->record, "class"));
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return ht_intern_string(name);
}

static const char *calls_of(const struct kinds *kinds)
{
    struct ht_strings names = {0};
    struct ht_map seen = {0};
    for (size_t i = 0; i < kinds->count; i++) {
        const char *name = ht_string(kinds->items[i]->first->record, "call");
        void **mark = ht_map_at(&seen, (uintptr_t)name, 0);
        if (!*mark)
            HT_PUSH(names, name);
        *mark = kinds->items[i];
    }
    return ht_join(&names, 3);
}

void ht_rule_stall(struct ht_case *c)
{
    struct kinds kinds = kinds_of(c);
    struct ht_ranks ranks = {0};

    if (!kinds.count)
        return;
    for (int rank = 0; rank < c->job->size; rank++)
        if (c->episode->ranks[rank].stall)
            ht_ranks_add(&ranks, rank);

    /* Proof: it claims only what the watchdog measured. */
    struct ht_finding *finding =
        ht_find(c, HT_CERTAIN, "%s stalled in %s for %s", ht_ranks_on_hosts(c->job, &ranks), calls_of(&kinds),
                ht_duration(c->episode->seconds));
    finding->ranks = ranks;
    describe_transfer(c, finding);
    describe_kind(c, finding, kinds.items[0]);
    const char *advice = describe_waiters(c, finding, kinds.items[0]);
    for (size_t i = 1; i < kinds.count && i < KINDS_SHOWN; i++)
        describe_kind(c, finding, kinds.items[i]);
    if (kinds.count > KINDS_SHOWN)
        ht_evidence(finding, "Others stalled at %s.", ht_plural(kinds.count - KINDS_SHOWN, "more place"));
    if (kinds.count == 1 && ht_get(thread_of(c, kinds.items[0]->first), "stack")) {
        ht_evidence(finding, "The stack of rank %d:", kinds.items[0]->first->process->rank);
        ht_evidence_trace(finding, ht_trace_of(c->job, thread_of(c, kinds.items[0]->first)));
    }
    describe_the_rest(c, finding);

    const char *variable = timeout_variable(kinds.items[0]->first);
    if (c->episode->recovered)
        ht_advise(finding, "raise %s if such a wait is normal for this program.", variable);
    else if (advice)
        ht_advise(finding, "%s, or raise %s if the call is only slow.", advice, variable);
    else if (c->job->size > 1)
        ht_advise(finding, "compare where the ranks are, or raise %s if the call is only slow.", variable);
    else
        ht_advise(finding, "check what the call waits for, or raise %s if it is only slow.", variable);
}
