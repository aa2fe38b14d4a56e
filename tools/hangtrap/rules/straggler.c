/* straggler: the waits lead to a rank that is outside MPI. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/ends.h"
#include "tools/hangtrap/waits/ranks.h"

#include <string.h>

static const char *what_it_holds_up(const struct ht_graph *graph, const struct ht_ends *ends)
{
    const struct ht_operation *operation = ends->edge->operation;
    const char *has = ht_agree(&ends->ranks, "has", "have");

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

static bool is_in(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (strcmp(name, *names) == 0)
            return true;
    return false;
}

struct activity {
    const char *doing, *advice; /* the advice ends where the user's frame follows */
};

static struct activity activity_of(const struct ht_value *thread)
{
    static const char *const sleeps[] = {"nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend", NULL};
    const struct ht_value *call = ht_call_of(thread);
    const char *states = ht_string(thread, "states");
    const char *syscall = ht_string(thread, "syscall");
    const char *file = ht_string(thread, "file");

    if (call)
        return (struct activity){ht_sprintf("in %s", ht_string(call, "name")),
                                 "find why the call does not return"};
    if (ht_computes(thread))
        return (struct activity){"running", "look for a loop that does not end"};
    if (*file)
        return (struct activity){ht_sprintf("blocked%s%s on %s", *syscall ? " in " : "", syscall, file),
                                 "check the file system or the other end of the file that it uses"};
    if (strchr(states, 'D'))
        return (struct activity){ht_sprintf("blocked in the kernel (%s)", ht_string(thread, "wchan")),
                                 "see `dmesg -T` for what holds it up"};
    if (ht_starts_with(syscall, "futex"))
        return (struct activity){"waiting for a lock or another thread", "find which thread it waits for"};
    if (!*syscall || is_in(syscall, sleeps))
        return (struct activity){"asleep", "find why it sleeps"};
    return (struct activity){ht_sprintf("blocked in %s", syscall), "find what it waits for"};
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
    struct activity activity = activity_of(vertex->thread);
    const struct ht_translator *api =
        ends.edge->operation ? ends.edge->operation->api : graph->vertices.items[ends.waiter].api;
    struct ht_finding *finding =
        ht_find(c, likely ? HT_LIKELY : HT_POSSIBLE, "%s %s", ht_ranks_on_hosts(c->job, &ends.ranks),
                what_it_holds_up(graph, &ends));
    finding->ranks = ends.ranks;
    ht_locate(finding, rank, vertex->thread);
    ht_evidence_waiters(c, finding);
    if (ends.edge->operation && ends.edge->operation->absent)
        ht_evidence(finding, "Rank %d %s.", ends.waiter, ht_waits_in(c->job, ends.edge->operation));
    else if (ends.edge->operation)
        ht_evidence(finding, "Rank %d is in %s.", ends.waiter,
                    ht_operation_text(c->job, ends.edge->operation));
    ht_evidence(finding, "Rank %d has been %s%s%s:", rank, activity.doing,
                api && api->add_queued ? "" : ", outside MPI",
                vertex->seconds > 0 ? ht_sprintf(", for %s", ht_duration(vertex->seconds)) : "");
    ht_evidence_trace(finding, ht_trace_of(c->job, vertex->thread));
    if (c->episode->recovered)
        ht_advise(finding, "it was only slow%s; if that is as it should be, raise HANGTRAP_TIMEOUT.",
                  ht_at_user_frame(c->job, vertex->thread));
    else
        ht_advise(finding, "%s%s, or raise %s if it is only slow.", activity.advice,
                  ht_at_user_frame(c->job, vertex->thread),
                  c->episode->kind == HT_EPISODE_STALL ? "HANGTRAP_TIMEOUT" : "the job's time limit");
}
