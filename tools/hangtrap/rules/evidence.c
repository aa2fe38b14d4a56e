#include "tools/hangtrap/rules/evidence.h"

#include "tools/hangtrap/waits/search.h"
#include "tools/hangtrap/waits/translators.h"

#include <string.h>

/* A job that is killed before any timeout is called stuck only if it has waited for this many seconds, or for
 * this share of its life. */
#define TELLING_WAIT 60.0
#define TELLING_SHARE 0.25

bool ht_waits_matter(const struct ht_case *c)
{
    enum ht_episode_kind kind = c->episode->kind;
    return kind == HT_EPISODE_STALL || kind == HT_EPISODE_SIGNAL || kind == HT_EPISODE_DUMP;
}

bool ht_is_telling(const struct ht_case *c, double waited)
{
    const struct ht_event *signal = c->episode->cause;

    if (c->episode->kind == HT_EPISODE_STALL)
        return true;
    if (c->episode->kind == HT_EPISODE_DUMP)
        return waited >= TELLING_WAIT && !ht_exited_well(signal->process);
    if (c->episode->kind != HT_EPISODE_SIGNAL || !signal->process->start)
        return false;
    return waited >= TELLING_WAIT ||
           waited >= TELLING_SHARE * ht_seconds_between(signal->process->start, signal);
}

const char *ht_line_of(const struct ht_job *job, const struct ht_value *thread)
{
    return ht_frame_line(ht_place_of(job, thread));
}

const char *ht_agree(const struct ht_ranks *ranks, const char *one, const char *several)
{
    return ranks->count == 1 ? one : several;
}

/* Returns the place where most of the ranks are, and how many are there. */
static const struct ht_frame *commonest_place(const struct ht_graph *graph, const struct ht_ranks *ranks,
                                              size_t *most)
{
    const struct ht_frame *commonest = NULL;
    struct ht_map counts = {0};

    *most = 0;
    for (size_t i = 0; i < ranks->count; i++) {
        const struct ht_frame *place = ht_place_of(graph->job, graph->vertices.items[ranks->items[i]].thread);
        if (!place)
            continue;
        void **count = place->file ? ht_map_at(&counts, (uintptr_t)place->file, (uint64_t)place->line)
                                   : ht_map_at(&counts, (uintptr_t)place->module, place->offset);
        if (!*count)
            *count = HT_NEW(size_t, 1);
        if (++*(size_t *)*count > *most) {
            *most = *(size_t *)*count;
            commonest = place;
        }
    }
    return commonest;
}

/* Returns "it at train.py:204" if the waiters queued a collective there that a culprit has not come to, and
 * have gone on to wait for their GPUs. Where only some did, the text names them. Else NULL. */
static const char *common_queueing(const struct ht_graph *graph, const struct ht_ranks *waiters,
                                   const struct ht_ranks *culprits)
{
    const struct ht_operation *first = NULL;
    size_t alike = 0;

    for (size_t i = 0; i < waiters->count; i++) {
        const struct ht_operation *operation = graph->vertices.items[waiters->items[i]].operations.items;
        if (!operation || !operation->absent || ht_is(operation->call, "class", "nccl"))
            return NULL;
        if (operation->kind != HT_OP_COLLECTIVE || !operation->absent->count ||
            !ht_ranks_has(culprits, operation->absent->items[0]))
            continue;
        first = first ? first : operation;
        alike += operation->absent == first->absent &&
                 strcmp(ht_queued_at(graph->job, operation), ht_queued_at(graph->job, first)) == 0;
    }
    if (!first)
        return NULL;
    return ht_sprintf("%s%s%s", alike == waiters->count ? "it" : "work that depends on it, ",
                      alike == waiters->count ? "" : ht_sprintf("%zu of them that very call", alike),
                      ht_queued_at(graph->job, first));
}

void ht_evidence_waiters(struct ht_case *c, struct ht_finding *finding)
{
    const struct ht_graph *graph = ht_graph_of(c);
    struct ht_ranks waiters = ht_waiters_for(graph, &finding->ranks);
    if (waiters.count == 0)
        return;

    size_t there;
    const struct ht_frame *place = commonest_place(graph, &waiters, &there);
    bool all = waiters.count > 1 && waiters.count + finding->ranks.count == (size_t)c->job->size;
    const char *where = !place                   ? ""
                        : there == waiters.count ? ht_at_frame(place)
                                                 : ht_sprintf(", %zu of them%s", there, ht_at_frame(place));

    const char *who =
        all ? ht_sprintf("The other %zu ranks", waiters.count) : ht_capital(ht_ranks_text(&waiters));
    const char *queued = common_queueing(graph, &waiters, &finding->ranks);

    if (queued)
        ht_evidence(finding, "%s queued %s, and %s%s.", who, queued,
                    ht_agree(&waiters, "waits for its GPU", "wait for their GPUs"), where);
    else
        ht_evidence(finding, "%s %s for %s%s.", who, ht_agree(&waiters, "waits", "wait"),
                    ht_agree(&finding->ranks, "it", "them"), where);
}

static void add_sends(struct ht_operations *sends, const struct ht_operations *operations, int receiver)
{
    for (size_t i = 0; i < operations->count; i++)
        if (operations->items[i].kind == HT_OP_SEND && operations->items[i].peer == receiver)
            HT_PUSH(*sends, operations->items[i]);
}

struct ht_operations ht_sends_between(const struct ht_graph *graph, const struct ht_translator *api,
                                      int sender, int receiver)
{
    if (api->add_queued)
        return (struct ht_operations){0};

    const struct ht_vertex *vertex = &graph->vertices.items[sender];
    const struct ht_event *finalize = ht_last_event(graph->episode->ranks[sender].process, "mpi_finalize");
    const struct ht_value *calls = ht_get(vertex->thread, "recent");
    struct ht_operations past = {0};
    struct ht_operations sends = {0};

    if (!calls && finalize && vertex->kind == HT_RANK_FINALIZING)
        calls = ht_get(finalize->record, "sends");
    for (size_t i = 0; i < ht_length(calls); i++)
        if (!ht_get(ht_at(calls, i), "class") || ht_translator_of(ht_at(calls, i)) == api)
            api->translate(&past, graph->job, ht_at(calls, i), NULL);
    add_sends(&sends, &vertex->operations, receiver);
    add_sends(&sends, &past, receiver);
    return sends;
}

const char *ht_misfit(const struct ht_operation *receive, const struct ht_operation *send)
{
    if (receive->group != send->group)
        return "another communicator";
    return receive->tag != HT_ANY && receive->tag != send->tag ? "another tag" : NULL;
}

const char *ht_queued_at(const struct ht_job *job, const struct ht_operation *operation)
{
    const struct ht_frame *place = operation->site ? ht_place_of(job, operation->site) : NULL;
    return place && place->user ? ht_sprintf(" at %s", ht_frame_line(place)) : "";
}

const char *ht_waits_in(const struct ht_job *job, const struct ht_operation *operation)
{
    const char *text = ht_operation_text(job, operation), *line = ht_line_of(job, operation->thread);

    if (operation->kind == HT_OP_LOCK && !operation->call)
        return ht_sprintf("is in %s (%s, held by rank %d), called from %s", operation->name,
                          ht_get(operation->thread, "lock") ? ht_string(operation->thread, "file")
                                                            : "a shared mutex",
                          operation->peer, ht_where(job, operation->thread));
    if (!operation->absent || ht_is(operation->call, "name", operation->name))
        return ht_sprintf("is in %s at %s", text, line);
    return ht_sprintf("waits at %s for %s, which it queued%s", line, text,
                      *ht_queued_at(job, operation) ? ht_queued_at(job, operation) : " earlier");
}
