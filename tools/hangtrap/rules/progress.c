/* What a `straggler` or `deadlock` finding owes to MPI's ways: a transfer that moves only while both ranks
 * are inside MPI, or a lock on a window. This adds to those findings, and makes none. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/mpi.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/windows.h"

#include <string.h>

typedef bool wait_test(const struct ht_graph *graph, const struct ht_operation *operation);

/* Returns the first MPI operation that waits for one of a finding's ranks and passes a test, or NULL. */
static const struct ht_operation *wait_for(const struct ht_graph *graph, const struct ht_finding *finding,
                                           wait_test *test, int *waiter)
{
    for (*waiter = 0; finding && *waiter < graph->job->size; ++*waiter) {
        const struct ht_vertex *vertex = &graph->vertices.items[*waiter];
        for (size_t i = 0; i < vertex->edges.count; i++) {
            const struct ht_edge *edge = &vertex->edges.items[i];
            if (edge->operation && edge->operation->api == &ht_mpi_translator &&
                ht_ranks_has(&finding->ranks, edge->to) && test(graph, edge->operation))
                return edge->operation;
        }
    }
    return NULL;
}

static void advise_first(struct ht_finding *finding, const char *advice)
{
    HT_PUSH(finding->advice, advice);
    memmove(finding->advice.items + 1, finding->advice.items, (finding->advice.count - 1) * sizeof advice);
    finding->advice.items[0] = advice;
}

static bool is_window_lock(const struct ht_graph *graph, const struct ht_operation *operation)
{
    return ht_awaited_window_lock(graph, operation) != NULL;
}

static bool explain_lock(struct ht_case *c, struct ht_finding *finding)
{
    const struct ht_graph *graph = ht_graph_of(c);
    int waiter;
    const struct ht_operation *operation = wait_for(graph, finding, is_window_lock, &waiter);

    if (!operation)
        return false;
    const struct ht_value *lock = ht_awaited_window_lock(graph, operation);
    const struct ht_frame *at = ht_frame_of(c->job, lock, "at");
    ht_evidence(finding, "Rank %d took %s lock on %s%s%s, and has not unlocked it.", operation->peer,
                ht_flag(lock, "exclusive") ? "an exclusive" : "a shared",
                ht_get(lock, "target") ? ht_sprintf("rank %d's window", (int)ht_int(lock, "target", 0))
                                       : "all ranks' windows",
                at && at->user ? " in " : "", at && at->user ? ht_frame_text(at) : "");
    if (strcmp(finding->rule->id, "deadlock") == 0) {
        finding->advice.count = 0;
        ht_locate(finding, operation->peer, lock);
    }
    advise_first(finding,
                 ht_sprintf("have rank %d unlock the window on every path, before it waits or computes; "
                            "take several locks in one order.",
                            operation->peer));
    return true;
}

static bool lacks_progress(const struct ht_graph *graph __attribute__((unused)),
                           const struct ht_operation *operation)
{
    return operation->kind == HT_OP_ACCESS || (ht_is_message(operation) && operation->match == HT_MATCHED);
}

static bool may_block(const struct ht_graph *graph __attribute__((unused)),
                      const struct ht_operation *operation)
{
    return operation->kind != HT_OP_ACCESS && ht_may_block(operation);
}

/* Returns the call with which a rank lately started the other half of a message, or NULL. */
static const struct ht_value *other_half(const struct ht_graph *graph, int rank, int waiter,
                                         const struct ht_operation *wait)
{
    const struct ht_value *recent = ht_get(graph->vertices.items[rank].thread, "recent");
    struct ht_operations past = {0};

    for (size_t i = 0; i < ht_length(recent); i++)
        if (ht_is(ht_at(recent, i), "class", wait->api->class))
            wait->api->translate(&past, graph->job, ht_at(recent, i), NULL);
    for (size_t i = 0; i < past.count; i++) {
        const struct ht_operation *each = &past.items[i];
        if (wait->kind == HT_OP_RECEIVE ? each->peer == waiter && ht_would_match(wait, rank, each)
                                        : ht_would_match(each, waiter, wait))
            return each->call;
    }
    return NULL;
}

static void explain_progress(struct ht_case *c, struct ht_finding *finding)
{
    const struct ht_graph *graph = ht_graph_of(c);
    int waiter;

    if (wait_for(graph, finding, may_block, &waiter))
        return; /* it has yet to call something, which progress would not change */
    const struct ht_operation *wait = wait_for(graph, finding, lacks_progress, &waiter);
    if (!wait)
        return;

    int rank = wait->peer >= 0 ? wait->peer : finding->ranks.items[0];
    const struct ht_value *start = ht_is_message(wait) ? other_half(graph, rank, waiter, wait) : NULL;
    const struct ht_frame *at = ht_frame_of(c->job, start, "at");
    const char *half = wait->kind == HT_OP_RECEIVE ? "send" : "receive";
    if (finding->ranks.count == 1)
        finding->summary =
            ht_sprintf("%s makes no progress on %s, since it has been outside MPI",
                       ht_ranks_on_hosts(c->job, &finding->ranks),
                       !ht_is_message(wait)          ? ht_sprintf("rank %d's %s", waiter, wait->name)
                       : wait->kind == HT_OP_RECEIVE ? ht_sprintf("its send to rank %d", waiter)
                                                     : ht_sprintf("its receive from rank %d", waiter));
    if (ht_is_message(wait))
        ht_evidence(finding,
                    "Rank %d has started the %s%s%s, but this MPI moves the data only while it is in a call.",
                    rank, half, start ? ht_sprintf(" with %s", ht_string(start, "name")) : "",
                    at && at->user ? ht_sprintf(" at %s", ht_frame_line(at)) : "");
    else
        ht_evidence(finding, "This MPI serves a one-sided call only while its target is in some MPI call.");
    advise_first(
        finding,
        ht_sprintf("have rank %d call %s now and then, or turn on asynchronous progress where the "
                   "MPI has it (MPICH: MPIR_CVAR_ASYNC_PROGRESS=1; Intel MPI: I_MPI_ASYNC_PROGRESS=1).",
                   rank, ht_is_message(wait) ? "MPI_Test" : "MPI_Iprobe"));
}

void ht_explain_progress(struct ht_case *c)
{
    struct ht_finding *deadlock = ht_found(c, "deadlock"), *straggler = ht_found(c, "straggler");

    if (deadlock)
        explain_lock(c, deadlock);
    if (straggler && !explain_lock(c, straggler))
        explain_progress(c, straggler);
}
