#include "tools/hangtrap/waits/ends.h"

#include "tools/hangtrap/waits/search.h"

static bool counts(const struct ht_vertex *from, const struct ht_edge *edge, bool needed_only)
{
    return edge->needed || !(needed_only || from->cut);
}

/* Returns, for each vertex, whether a rank's wait gets to it. */
static bool *find_awaited(const struct ht_graph *graph, bool needed_only)
{
    bool *awaited = HT_NEW(bool, graph->vertices.count + 1);
    HT_LIST(int) pending = {0};

    for (int rank = 0; rank < graph->job->size; rank++) {
        awaited[rank] = true;
        HT_PUSH(pending, rank);
    }
    while (pending.count) {
        const struct ht_vertex *vertex = &graph->vertices.items[pending.items[--pending.count]];
        for (size_t i = 0; i < vertex->edges.count; i++) {
            const struct ht_edge *edge = &vertex->edges.items[i];
            if (!awaited[edge->to] && counts(vertex, edge, needed_only)) {
                awaited[edge->to] = true;
                HT_PUSH(pending, edge->to);
            }
        }
    }
    return awaited;
}

struct ht_ends ht_find_ends(const struct ht_graph *graph, enum ht_vertex_kind kind, bool needed_only)
{
    const bool *awaited = find_awaited(graph, needed_only);
    struct ht_ends ends = {0};

    for (int v = 0; v < (int)graph->vertices.count; v++) {
        const struct ht_vertex *vertex = &graph->vertices.items[v];
        for (size_t i = 0; awaited[v] && i < vertex->edges.count; i++) {
            const struct ht_edge *edge = &vertex->edges.items[i];
            if (graph->vertices.items[edge->to].kind != kind || !counts(vertex, edge, needed_only))
                continue;
            HT_PUSH(ends.ranks, edge->to);
            if (!ends.edge || edge->to < ends.edge->to) {
                ends.waiter = v;
                ends.edge = edge;
            }
        }
    }
    ht_ranks_settle(&ends.ranks);
    return ends;
}

double ht_longest_wait_for(const struct ht_graph *graph, const struct ht_ranks *targets)
{
    struct ht_ranks waiters = ht_waiters_for(graph, targets);
    double longest = 0;
    for (size_t i = 0; i < waiters.count; i++)
        if (graph->vertices.items[waiters.items[i]].seconds > longest)
            longest = graph->vertices.items[waiters.items[i]].seconds;
    return longest;
}
