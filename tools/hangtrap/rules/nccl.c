/* What to say of NCCL when it explains no wait: that the ranks agree, or that its calls are not seen. */
#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/streams.h"

#include <string.h>

#define SHOWN_SETTINGS 6
#define SHOWN_PORTS 4

static const char *settings_in(const struct ht_value *facts)
{
    const struct ht_value *environment = ht_get(facts, "environment");
    struct ht_strings settings = {0};

    for (size_t i = 0; i < ht_length(environment); i++)
        if (ht_starts_with(ht_key_at(environment, i), "NCCL_"))
            HT_PUSH(settings, ht_sprintf("%s=%s", ht_key_at(environment, i), ht_show(ht_at(environment, i))));
    return settings.count ? ht_join(&settings, SHOWN_SETTINGS) : "none";
}

static const char *adapters_of(const struct ht_job *job)
{
    struct ht_strings inactive = {0};
    size_t active = 0;

    for (size_t h = 0; h < job->hosts.count; h++) {
        const struct ht_host *host = job->hosts.items[h];
        const struct ht_value *adapters =
            ht_get(ht_facts_of(job, host->processes.count ? host->processes.items[0] : NULL), "adapters");
        for (size_t a = 0; a < ht_length(adapters); a++) {
            const struct ht_value *ports = ht_get(ht_at(adapters, a), "ports");
            for (size_t p = 0; p < ht_length(ports); p++) {
                if (ht_is(ht_at(ports, p), "state", "ACTIVE"))
                    active++;
                else
                    HT_PUSH(inactive, ht_sprintf("%s:%zu on %s is %s", ht_string(ht_at(adapters, a), "name"),
                                                 p + 1, host->name, ht_string(ht_at(ports, p), "state")));
            }
        }
    }
    if (inactive.count)
        return ht_sprintf("%s, but %s", ht_plural(active, "active port"), ht_join(&inactive, SHOWN_PORTS));
    return active ? ht_plural(active, "active port") : "none";
}

/* Returns rank 0's last operation, if every rank waits for its GPU and none lacks another's part; else NULL.
 */
static const struct ht_operation *agreed_operation(struct ht_case *c)
{
    const struct ht_graph *graph = ht_graph_of(c);

    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_vertex *vertex = &graph->vertices.items[rank];
        if (!vertex->queued.count || vertex->kind != HT_RANK_OUTSIDE || vertex->gpu_held_up ||
            !ht_gpu_waiter(c->episode, rank, true))
            return NULL;
    }
    const struct ht_operations *queued = &graph->vertices.items[0].queued;
    return c->job->size > 1 ? &queued->items[queued->count - 1] : NULL;
}

static void put_first(struct ht_strings *list, size_t count)
{
    const char **last = HT_NEW(const char *, count);
    memcpy(last, list->items + list->count - count, count * sizeof *last);
    memmove(list->items + count, list->items, (list->count - count) * sizeof *last);
    memcpy(list->items, last, count * sizeof *last);
}

static void add_agreement(struct ht_case *c, struct ht_finding *finding)
{
    const struct ht_operation *last = agreed_operation(c);
    if (!last)
        return;
    ht_evidence(finding, "All %d ranks agree on their NCCL operations, up to %s%s.", c->job->size,
                ht_operation_text(c->job, last), ht_queued_at(c->job, last));
    ht_evidence(finding, "NCCL's settings on rank 0: %s.",
                settings_in(ht_facts_of(c->job, c->job->ranks[0])));
    ht_evidence(finding, "RDMA adapters: %s.", adapters_of(c->job));
    ht_advise(finding, "no rank is missing from NCCL, so suspect the network or a GPU: run with "
                       "NCCL_DEBUG=INFO, and try nccl-tests on these hosts.");
    for (int rank = 0; rank < c->job->size; rank++)
        ht_blame(finding, rank);
    finding->summary = ht_sprintf("%s wait for their GPUs, though none is behind in NCCL",
                                  ht_ranks_on_hosts(c->job, &finding->ranks));
    put_first(&finding->evidence, 3);
    put_first(&finding->advice, 1);
}

/* Returns the module that has NCCL's own functions in some stack of a rank that shows no NCCL call, or NULL.
 */
static const char *hidden_nccl(const struct ht_case *c)
{
    const struct ht_snapshot *snapshot = c->episode->snapshots.count ? c->episode->snapshots.items[0] : NULL;

    if (!snapshot || ht_get(snapshot->event->record, "nccl"))
        return NULL;
    for (size_t t = 0; t < snapshot->threads.count; t++) {
        const struct ht_trace *trace = ht_trace_of(c->job, snapshot->threads.items[t].record);
        for (const struct ht_frame *frame = trace->items; frame < trace->items + trace->count; frame++)
            if (frame->function && frame->module && !frame->watched &&
                ht_starts_with(frame->function, "nccl") &&
                !ht_starts_with(ht_base_name(frame->module), "libnccl"))
                return frame->module;
    }
    return NULL;
}

void ht_note_nccl(struct ht_case *c)
{
    struct ht_finding *finding = ht_found(c, "gpu-wait") ? ht_found(c, "gpu-wait") : ht_found(c, "stall");
    const char *module = ht_waits_matter(c) ? hidden_nccl(c) : NULL;

    if (finding)
        add_agreement(c, finding);
    if (module)
        ht_remark(c,
                  "NCCL is linked statically into %s, so its calls are not seen, and a rank that waits for "
                  "its GPU may be waiting for another. Link libnccl.so to learn which.",
                  ht_base_name(module));
}
