#include "tools/hangtrap/waits/search.h"

/* The edges into each vertex: those of vertex v are arrows[start[v]] up to arrows[start[v + 1]]. */
struct reverse {
    size_t *start;
    struct arrow {
        int from;
        bool needed;
    } * arrows;
};

static bool is_binding(const struct ht_edge *edge)
{
    return edge->needed && ht_edge_blocks(edge);
}

static struct reverse reverse_of(const struct ht_graph *graph)
{
    size_t count = graph->vertices.count;
    struct reverse reverse = {HT_NEW(size_t, count + 2), NULL};

    for (size_t v = 0; v < count; v++)
        for (size_t i = 0; i < graph->vertices.items[v].edges.count; i++)
            reverse.start[graph->vertices.items[v].edges.items[i].to + 2]++;
    for (size_t v = 2; v < count + 2; v++)
        reverse.start[v] += reverse.start[v - 1];
    reverse.arrows = HT_NEW(struct arrow, reverse.start[count + 1] + 1);
    for (size_t v = 0; v < count; v++) {
        for (size_t i = 0; i < graph->vertices.items[v].edges.count; i++) {
            const struct ht_edge *edge = &graph->vertices.items[v].edges.items[i];
            reverse.arrows[reverse.start[edge->to + 1]++] = (struct arrow){(int)v, is_binding(edge)};
        }
    }
    return reverse;
}

static size_t count_needs(const struct ht_vertex *vertex)
{
    size_t needs = 0;
    for (size_t i = 0; i < vertex->edges.count; i++)
        needs += is_binding(&vertex->edges.items[i]);
    return needs;
}

/* Starts from the ranks that can act, and releases each vertex once all that it needs are released or, if it
 * needs none in particular, once any candidate is. A finalizing rank releases nobody. */
void ht_mark_stuck(struct ht_graph *graph)
{
    struct reverse reverse = reverse_of(graph);
    size_t *needs = HT_NEW(size_t, graph->vertices.count + 1);
    int *queue = HT_NEW(int, graph->vertices.count + 1);
    size_t queued = 0;

    for (size_t v = 0; v < graph->vertices.count; v++) {
        struct ht_vertex *vertex = &graph->vertices.items[v];
        needs[v] = count_needs(vertex);
        vertex->stuck = vertex->kind == HT_RANK_FINALIZING ||
                        (!vertex->may_end && (needs[v] || (vertex->edges.count && !vertex->partial)));
        if (!vertex->stuck)
            queue[queued++] = (int)v;
    }
    for (size_t next = 0; next < queued; next++) {
        for (size_t i = reverse.start[queue[next]]; i < reverse.start[queue[next] + 1]; i++) {
            struct arrow arrow = reverse.arrows[i];
            struct ht_vertex *waiter = &graph->vertices.items[arrow.from];
            needs[arrow.from] -= arrow.needed;
            if (waiter->stuck && waiter->kind != HT_RANK_FINALIZING && needs[arrow.from] == 0) {
                waiter->stuck = false;
                queue[queued++] = arrow.from;
            }
        }
    }
}

struct ht_ranks ht_waiters_for(const struct ht_graph *graph, const struct ht_ranks *targets)
{
    struct reverse reverse = reverse_of(graph);
    bool *seen = HT_NEW(bool, graph->vertices.count + 1);
    int *queue = HT_NEW(int, graph->vertices.count + 1);
    size_t queued = 0;
    struct ht_ranks waiters = {0};

    for (size_t i = 0; i < targets->count; i++) {
        seen[targets->items[i]] = true;
        queue[queued++] = targets->items[i];
    }
    for (size_t next = 0; next < queued; next++) {
        for (size_t i = reverse.start[queue[next]]; i < reverse.start[queue[next] + 1]; i++) {
            int from = reverse.arrows[i].from;
            if (seen[from])
                continue;
            seen[from] = true;
            queue[queued++] = from;
            if (from < graph->job->size)
                HT_PUSH(waiters, from);
        }
    }
    ht_ranks_settle(&waiters);
    return waiters;
}

/* Tarjan's algorithm, with its recursion in `path`. */
struct tarjan {
    struct visit {
        int order, low; /* from 1 */
        size_t next_edge;
    } * visits;
    int *component; /* -1 while a vertex is open */
    int *path, *open;
    size_t depth, open_count;
    int visited;
};

static void enter(struct tarjan *t, int v)
{
    t->visited++;
    t->visits[v] = (struct visit){t->visited, t->visited, 0};
    t->component[v] = -1;
    t->path[t->depth++] = t->open[t->open_count++] = v;
}

static void lower(struct tarjan *t, int v, int low)
{
    if (low < t->visits[v].low)
        t->visits[v].low = low;
}

static void leave(struct tarjan *t, int v)
{
    if (t->visits[v].low == t->visits[v].order)
        while (t->component[v] < 0)
            t->component[t->open[--t->open_count]] = v;
    if (--t->depth)
        lower(t, t->path[t->depth - 1], t->visits[v].low);
}

int *ht_components(const struct ht_graph *graph, ht_edge_filter *filter)
{
    size_t room = graph->vertices.count + 1;
    struct tarjan t = {
        HT_NEW(struct visit, room), HT_NEW(int, room), HT_NEW(int, room), HT_NEW(int, room), 0, 0, 0};

    for (int root = 0; root < (int)graph->vertices.count; root++) {
        if (!t.visits[root].order)
            enter(&t, root);
        while (t.depth) {
            int v = t.path[t.depth - 1];
            const struct ht_vertex *vertex = &graph->vertices.items[v];
            if (t.visits[v].next_edge == vertex->edges.count) {
                leave(&t, v);
                continue;
            }

            const struct ht_edge *edge = &vertex->edges.items[t.visits[v].next_edge++];
            if (!filter(graph, v, edge))
                continue;
            if (!t.visits[edge->to].order)
                enter(&t, edge->to);
            else if (t.component[edge->to] < 0)
                lower(&t, v, t.visits[edge->to].order);
        }
    }
    return t.component;
}

struct step {
    int from;
    const struct ht_edge *edge;
};

static struct ht_path trace_back(const struct step *steps, int start)
{
    struct ht_path path = {0};
    int at = start;

    do {
        HT_PUSH(path, steps[at].edge);
        at = steps[at].from;
    } while (at != start);
    for (size_t i = 0; i < path.count / 2; i++) {
        const struct ht_edge *edge = path.items[i];
        path.items[i] = path.items[path.count - 1 - i];
        path.items[path.count - 1 - i] = edge;
    }
    return path;
}

struct ht_path ht_shortest_cycle(const struct ht_graph *graph, int start, const struct ht_edge *first,
                                 ht_edge_filter *filter)
{
    struct step *steps = HT_NEW(struct step, graph->vertices.count);
    int *queue = HT_NEW(int, graph->vertices.count + 1);
    size_t queued = 0;

    queue[queued++] = start;
    for (size_t next = 0; next < queued; next++) {
        int v = queue[next];
        const struct ht_vertex *vertex = &graph->vertices.items[v];
        bool own_wildcard = vertex->kind == HT_ANY_MEMBER && steps[v].from == start;

        for (size_t i = 0; i < vertex->edges.count; i++) {
            const struct ht_edge *edge = &vertex->edges.items[i];
            if (steps[edge->to].edge || !filter(graph, v, edge) || (own_wildcard && edge->to == start))
                continue;
            if (first && v == start && edge != first)
                continue;
            steps[edge->to] = (struct step){v, edge};
            if (edge->to == start)
                return trace_back(steps, start);
            queue[queued++] = edge->to;
        }
    }
    return (struct ht_path){0};
}
