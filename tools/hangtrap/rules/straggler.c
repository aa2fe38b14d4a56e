/* straggler: the waits lead to a rank that is outside MPI. */
#include "tools/hangtrap/rules/activity.h"
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/ends.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/translators.h"

#include <string.h>

static const char *what_it_holds_up(const struct ht_graph *graph, const struct ht_ends *ends)
{
    const struct ht_operation *operation = ends->edge->operation;
    const char *has = ht_agree(&ends->ranks, "has", "have");

    if (ends->ranks.count == 1 &&
        ht_sleeps_on_libc_lock(graph->job, graph->vertices.items[ends->edge->to].thread))
        return "is stuck inside libc while others wait";
    if (graph->vertices.items[ends->waiter].kind == HT_COLLECTIVE &&
        !graph->vertices.items[ends->waiter].partial)
        return ht_sprintf("never reached %s", ht_vertex_text(graph, ends->waiter));
    if (!operation || !ht_is_message(operation) || ends->ranks.count > 1)
        return ht_sprintf("%s been outside MPI while others wait", has);
    if (operation->absent)
        return ht_sprintf("has not queued the other half of rank %d's %s", ends->waiter, operation->name);
    return ht_sprintf("has been outside MPI while rank %d waits to %s it", ends->waiter,
                      operation->kind == HT_OP_SEND ? "send to" : "receive from");
}

/* Waits that end in no straggler, but of which whoever reads about the stall should know. */
static void remark_on_other_ends(struct ht_case *c)
{
    const struct ht_graph *graph = ht_graph_of(c);
    struct ht_ranks cut = {0};

    if (c->episode->kind != HT_EPISODE_STALL || c->episode->recovered)
        return;

    struct ht_ends busy = ht_find_ends(graph, HT_RANK_BUSY, false);
    struct ht_ends untimed = ht_find_ends(graph, HT_RANK_UNTIMED, false);
    for (int rank = 0; rank < c->job->size; rank++)
        if (graph->vertices.items[rank].cut)
            ht_ranks_add(&cut, rank);
    if (busy.ranks.count)
        ht_remark(c, "The waits lead to %s, which %s still completing MPI calls.", ht_ranks_text(&busy.ranks),
                  ht_agree(&busy.ranks, "was", "were"));
    if (untimed.ranks.count)
        ht_remark(c, "The waits lead to %s, whose state is unknown: hangtrap could not time all the threads.",
                  ht_ranks_text(&untimed.ranks));
    if (cut.count)
        ht_remark(c, "%s %s for more than hangtrap could list, so the rank at fault may be any.",
                  ht_capital(ht_ranks_text(&cut)), ht_agree(&cut, "waits", "wait"));
}

static bool is_explained(const struct ht_case *c)
{
    static const char *const ids[] = {"dead-rank", "stopped-rank", "early-finalize", "collective-mismatch",
                                      "deadlock"};

    for (size_t i = 0; i < HT_COUNT(ids); i++)
        if (ht_found(c, ids[i]) && ht_found(c, ids[i])->confidence > HT_POSSIBLE)
            return true;
    return false;
}

void ht_rule_straggler(struct ht_case *c)
{
    if (!ht_waits_matter(c) || is_explained(c))
        return;

    const struct ht_graph *graph = ht_graph_of(c);
    struct ht_ends ends = ht_find_ends(graph, HT_RANK_OUTSIDE, true);
    if (!ends.edge)
        ends = ht_find_ends(graph, HT_RANK_OUTSIDE, false);
    if (!ends.edge) {
        remark_on_other_ends(c);
        return;
    }

    double waited = ht_longest_wait_for(graph, &ends.ranks);
    if (!ht_is_telling(c, waited))
        return;

    /* It is never certain that a slow rank is stuck. One that was in MPI lately may only be one of many. */
    int rank = ends.edge->to;
    const struct ht_vertex *vertex = &graph->vertices.items[rank];
    bool likely =
        c->episode->kind == HT_EPISODE_STALL && (ends.edge->needed || vertex->seconds >= waited / 2);
    struct ht_activity activity =
        ht_activity_of(c, (struct ht_sleeper){c->episode->ranks[rank].snapshot, vertex->thread});
    const struct ht_translator *api =
        ends.edge->operation ? ends.edge->operation->api : graph->vertices.items[ends.waiter].api;
    struct ht_finding *finding =
        ht_find(c, likely ? HT_LIKELY : HT_POSSIBLE, "%s %s", ht_ranks_on_hosts(c->job, &ends.ranks),
                what_it_holds_up(graph, &ends));
    finding->ranks = ends.ranks;
    ht_locate(finding, rank, vertex->thread);
    ht_evidence_waiters(c, finding);
    if (ends.edge->operation && ends.edge->operation->api->add_queued)
        ht_evidence(finding, "Rank %d %s.", ends.waiter, ht_waits_in(c->job, ends.edge->operation));
    else if (ends.edge->operation)
        ht_evidence(finding, "Rank %d is in %s.", ends.waiter,
                    ht_operation_text(c->job, ends.edge->operation));
    ht_evidence(finding, "Rank %d has been %s%s%s:", rank, activity.doing,
                (api && api->add_queued) || ht_translator_of(ht_call_of(vertex->thread)) ? ""
                                                                                         : ", outside MPI",
                vertex->seconds > 0 ? ht_sprintf(", for %s", ht_duration(vertex->seconds)) : "");
    ht_evidence_trace(finding, ht_trace_of(c->job, vertex->thread));
    for (size_t i = 0; i < activity.details.count; i++)
        ht_evidence(finding, "%s", activity.details.items[i]);
    if (c->episode->recovered)
        ht_advise(finding, "it was only slow%s; if that is as it should be, raise HANGTRAP_TIMEOUT.",
                  ht_at_user_frame(c->job, vertex->thread));
    else
        ht_advise(finding, "%s%s, or raise %s if it is only slow.", activity.advice,
                  ht_at_user_frame(c->job, vertex->thread),
                  c->episode->kind == HT_EPISODE_STALL ? "HANGTRAP_TIMEOUT" : "the job's time limit");
}
