#include "tools/hangtrap/waits/proof.h"

#include "tools/hangtrap/symbols/trace.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/search.h"
#include "tools/hangtrap/waits/translators.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SEEN_TWICE 1.0 /* seconds in one call, over which the watchdog has looked at it several times */

/* Libraries whose own threads run none of the program's code unless another thread hands it to them. */
static const char *const helper_libraries[] = {
    "libmpi",     "libopen-",  "libevent", "libpmi",  "mca_",    "libuc",   "libfabric", "libpsm",
    "libibverbs", "librdmacm", "libcuda",  "libnccl", "libgomp", "libomp.", "libiomp",   "libopenblas",
};

static const char *const base_libraries[] = {"libc.",       "libc-",      "libpthread", "libstdc++",
                                             "libhangtrap", "linux-vdso", "ld-"};

static bool is_among(const char *module, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; module && i < count; i++)
        if (ht_starts_with(ht_base_name(module), prefixes[i]))
            return true;
    return false;
}

/* A stack that ends within libc may be anyone's. */
static bool is_helper(const struct ht_trace *trace)
{
    bool known = false;

    for (size_t i = 0; i < trace->count; i++) {
        const char *module = trace->items[i].module;
        if (is_among(module, helper_libraries, HT_COUNT(helper_libraries)))
            known = true;
        else if (!is_among(module, base_libraries, HT_COUNT(base_libraries)))
            return false;
    }
    return known && !trace->cut;
}

/* Says whether a thread stays in one blocking call of an API whose messages are counted. */
static bool is_blocked(const struct ht_thread *thread, const struct ht_proc *process)
{
    const struct ht_translator *api = ht_translator_of(thread->call);

    return api && api->counts_traffic && api->counts_traffic(process) && !api->is_test(thread->call) &&
           !thread->moved && !thread->polling && ht_number(thread->call, "seconds", 0) >= SEEN_TWICE;
}

/* A thread that is missing may be in a part that is still on its way, or have sent a message and ended. */
static bool is_whole(const struct ht_snapshot *snapshot)
{
    return ht_int(snapshot->event->record, "listed", -1) == (int64_t)snapshot->threads.count;
}

/* Says whether no thread of a rank can start a send, a receive or a collective before a wait of its own ends.
 */
static bool is_still(const struct ht_graph *graph, int rank, enum ht_basis basis)
{
    const struct ht_view *view = &graph->episode->ranks[rank];
    const struct ht_translator *api = ht_translator_of(ht_call_of(graph->vertices.items[rank].thread));

    if (!view->snapshot || !api || !api->excludes_threads ||
        ht_int(view->snapshot->event->record, "untimed_threads", 0))
        return false;
    if (basis == HT_BY_SNAPSHOTS && !is_whole(view->snapshot) && !api->excludes_threads(view->process))
        return false;
    if (basis == HT_BY_SNAPSHOTS && !ht_get(view->snapshot->event->record, "interval"))
        return false;
    for (size_t i = 0; i < view->snapshot->threads.count; i++) {
        const struct ht_thread *thread = &view->snapshot->threads.items[i];
        if (ht_translator_of(thread->call)) {
            /* What a callback calls goes uncounted. */
            if (!is_blocked(thread, view->process) ||
                (basis == HT_BY_SNAPSHOTS && ht_trace_of(graph->job, thread->record)->calls_back))
                return false;
        } else if (!api->excludes_threads(view->process) &&
                   (thread->main || (thread->call && !ht_is(thread->call, "class", "progress")) ||
                    !is_helper(ht_trace_of(graph->job, thread->record)))) {
            return false;
        }
    }
    return true;
}

/* Says whether a rank ended without finalizing, before it could be looked at. A fault's record stands in for
 * a snapshot of the process that it ended. */
static bool has_died(const struct ht_view *view)
{
    const struct ht_proc *process = view->process;

    return process && (process->exit || process->death) && !process->action &&
           (!view->snapshot || view->snapshot->event == process->fault) &&
           ht_last_event(process, "mpi_init") && !ht_last_event(process, "mpi_finalize");
}

/* Returns what a rank's history gives for one collective, as far as its root; else NULL. */
static const char *call_numbered(const struct ht_vertex *rank, const struct ht_vertex *collective,
                                 bool rooted)
{
    const char *key = ht_sprintf("%" PRIx64, collective->group);
    char *at;
    uint32_t number =
        (uint32_t)strtoul(ht_string(ht_get(rank->counts, collective->api->collectives_key), key), &at, 10);

    for (; *at == ' '; number--, at += strcspn(at, " ")) {
        at++;
        if (number == collective->number)
            return ht_intern(at, strcspn(at, rooted ? " " : " :"));
    }
    return NULL;
}

/* All members have begun it, so it has no edges. If they made different calls, only a further call by one of
 * them can complete it. */
static void connect_mismatch(const struct ht_graph *graph, struct ht_vertex *collective)
{
    struct ht_members members = ht_members_of(graph->job, collective->group);
    const char *first = NULL;
    bool differ = false;

    for (size_t i = 0; i < members.count; i++) {
        const char *call = call_numbered(&graph->vertices.items[members.items[i]], collective,
                                         members.first_side == members.count);
        first = first ? first : call;
        differ |= call && call != first;
    }
    for (size_t i = 0; differ && i < members.count; i++)
        HT_PUSH(collective->edges, (struct ht_edge){.to = members.items[i]});
    collective->partial &= !differ;
}

/* Says whether an operation cannot complete before the vertex at its edge's end is released. */
static bool is_binding(const struct ht_graph *graph, const struct ht_edge *edge)
{
    const struct ht_operation *operation = edge->operation;

    if (!operation || operation->api != ht_translator_of(operation->call))
        return false;
    if (operation->kind == HT_OP_COLLECTIVE)
        return operation->needs != HT_NEEDS_NEIGHBOURS;
    if (ht_must_block(operation))
        return true;

    /* The counts of a rank that died are lost, so its part of a wait for several may be long complete. */
    const struct ht_view *peer = edge->to < graph->job->size ? &graph->episode->ranks[edge->to] : NULL;
    return ht_is_message(operation) && operation->mode != HT_BUFFERED && peer && has_died(peer);
}

static struct ht_vertex certain_part(const struct ht_graph *graph, int rank, enum ht_basis basis)
{
    const struct ht_view *view = &graph->episode->ranks[rank];
    const struct ht_vertex *whole = &graph->vertices.items[rank];
    struct ht_vertex part = {.kind = HT_RANK_BUSY, .partial = whole->partial};

    if (has_died(view) || (whole->kind == HT_RANK_FINALIZING &&
                           (view->snapshot ? !ht_call_of(whole->thread) : view->process->exit != NULL)))
        return (struct ht_vertex){.kind = HT_RANK_FINALIZING};
    if ((whole->kind != HT_RANK_WAITING && whole->kind != HT_RANK_FINALIZING) ||
        !is_still(graph, rank, basis))
        return part;
    part.kind = whole->kind;
    for (size_t i = 0; whole->kind == HT_RANK_WAITING && i < whole->edges.count; i++) {
        const struct ht_edge *edge = &whole->edges.items[i];
        if (!is_binding(graph, edge)) {
            part.partial = true;
            continue;
        }
        bool incomplete = edge->operation->kind == HT_OP_COLLECTIVE || ht_must_block(edge->operation);
        HT_PUSH(
            part.edges,
            (struct ht_edge){edge->to, incomplete && whole->waits == 1 && edge->operation->required, NULL});
    }
    return part;
}

struct ht_proof ht_prove_deadlock(const struct ht_graph *graph, enum ht_basis basis)
{
    struct ht_graph certain = {.job = graph->job, .episode = graph->episode};
    struct ht_proof proof = {0};

    for (int v = 0; v < (int)graph->vertices.count; v++) {
        struct ht_vertex vertex =
            v < graph->job->size ? certain_part(graph, v, basis) : graph->vertices.items[v];
        if (vertex.kind == HT_COLLECTIVE && vertex.numbered && vertex.api->collectives_key &&
            !vertex.edges.count)
            connect_mismatch(graph, &vertex);
        HT_PUSH(certain.vertices, vertex);
    }
    ht_mark_stuck(&certain);
    for (int rank = 0; rank < graph->job->size; rank++) {
        double seconds = graph->vertices.items[rank].seconds;
        if (certain.vertices.items[rank].kind == HT_RANK_FINALIZING) {
            ht_ranks_add(&proof.left, rank);
        } else if (certain.vertices.items[rank].stuck) {
            proof.seconds = !proof.blocked.count || seconds < proof.seconds ? seconds : proof.seconds;
            ht_ranks_add(&proof.blocked, rank);
        }
    }
    return proof;
}
