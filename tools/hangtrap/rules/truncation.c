/* mpi-error, for a message that is longer than its receive allows. */
#include "tools/hangtrap/rules/truncation.h"

#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/rules/history.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/translators.h"

#include <inttypes.h>

struct sender {
    int rank;
    int64_t bytes; /* 0 if there is no such sender */
    const char *call;
    const struct ht_frame *place;
};

static struct sender longer_send(struct ht_case *c, const struct ht_operation *receive, int receiver)
{
    bool any = receive->peer == HT_ANY;
    int end = any ? c->job->size : receive->peer + 1;

    for (int rank = any ? 0 : receive->peer; rank < end; rank++) {
        struct ht_operations sends = ht_sends_between(ht_graph_of(c), receive->api, rank, receiver);
        for (const struct ht_operation *send = sends.items; send < sends.items + sends.count; send++)
            if (!ht_misfit(receive, send) && send->bytes > receive->bytes)
                return (struct sender){rank, send->bytes, send->name, ht_frame_of(c->job, send->call, "at")};
    }
    return (struct sender){0};
}

static struct sender larger_part(struct ht_case *c, const struct ht_operation *collective)
{
    struct ht_members members = ht_members_of(c->job, collective->group);

    for (size_t i = collective->peer < 0; i <= members.count; i++) {
        int rank = i ? members.items[i - 1] : collective->peer; /* the root comes first */
        int64_t bytes = ht_collective_bytes(c, rank, collective);
        if (bytes <= collective->bytes)
            continue;
        const struct ht_value *record = ht_collective_record(c, rank, collective->group, collective->number);
        const struct ht_value *call = ht_call_of(record) ? ht_call_of(record) : record;
        return (struct sender){rank, bytes, call ? ht_string(call, "name") : collective->name,
                               record ? ht_place_of(c->job, record) : NULL};
    }
    return (struct sender){0};
}

static bool explain(struct ht_case *c, struct ht_finding *finding, const struct ht_operation *operation,
                    int receiver)
{
    if (operation->bytes < 0 || operation->kind == HT_OP_SEND)
        return false;

    bool collective = operation->kind == HT_OP_COLLECTIVE;
    struct sender sender = collective ? larger_part(c, operation) : longer_send(c, operation, receiver);
    if (!sender.bytes)
        return false;
    ht_evidence(
        finding, "%s has room for %" PRId64 " bytes, but rank %d sent %" PRId64 " bytes with %s%s.",
        collective || operation->tag == HT_ANY ? "It" : ht_sprintf("Its receive with tag %d", operation->tag),
        operation->bytes, sender.rank, sender.bytes, sender.call,
        sender.place && sender.place->user ? ht_sprintf(" in %s", ht_frame_text(sender.place)) : "");
    ht_advise(finding,
              collective
                  ? "make count times datatype the same on every rank."
                  : "make the two counts agree, or ask MPI_Probe and MPI_Get_count for the size first.");
    return true;
}

bool ht_explain_truncation(struct ht_case *c, struct ht_finding *finding, const struct ht_event *error)
{
    const struct ht_value *call = ht_call_of(error->record), *receives = ht_get(error->record, "receives");
    const struct ht_translator *api = ht_translator_of(call);
    struct ht_operations operations = {0};

    for (size_t i = 0; api && i <= ht_length(receives); i++)
        api->translate(&operations, c->job, i ? ht_at(receives, i - 1) : call, error->record);
    for (size_t i = 0; i < operations.count; i++)
        if (explain(c, finding, &operations.items[i], error->process->rank))
            return true;
    return false;
}

static bool is_too_short(struct ht_case *c, const struct ht_operation *receive, int rank)
{
    if (receive->kind != HT_OP_RECEIVE || !receive->request || receive->match != HT_MATCHED ||
        receive->bytes < 0 || receive->peer < 0)
        return false;

    struct ht_operations sends = ht_sends_between(ht_graph_of(c), receive->api, receive->peer, rank);
    for (const struct ht_operation *send = sends.items; send < sends.items + sends.count; send++)
        if (!ht_misfit(receive, send) && send->bytes <= receive->bytes)
            return false;
    return longer_send(c, receive, rank).bytes > 0;
}

/* Open MPI 4's MPI_Waitall never returns if one of its requests had failed before it began. */
void ht_rule_unreported_truncation(struct ht_case *c)
{
    for (int rank = 0; ht_waits_matter(c) && rank < c->job->size; rank++) {
        const struct ht_operations *waits = &ht_graph_of(c)->vertices.items[rank].operations;
        for (const struct ht_operation *wait = waits->items; wait < waits->items + waits->count; wait++) {
            if (!is_too_short(c, wait, rank))
                continue;
            struct ht_finding *finding =
                ht_find(c, HT_LIKELY, "%s has too little room for a message, in %s",
                        ht_process_text(c->job->ranks[rank]), ht_where(c->job, wait->thread));
            ht_blame(finding, rank);
            ht_locate(finding, rank, wait->thread);
            explain(c, finding, wait, rank);
            ht_evidence(finding, "MPI did not report it, and %s has not returned.",
                        ht_string(wait->call, "name"));
            ht_evidence_waiters(c, finding);
            return;
        }
    }
}
