/* Walks over the wait-for graph. Each takes linear time, and none recurses. */
#ifndef HT_SEARCH_H
#define HT_SEARCH_H

#include "tools/hangtrap/waits/vertex.h"

/* Sets `stuck` on every vertex. */
void ht_mark_stuck(struct ht_graph *graph);

/* Returns the ranks whose waits lead to any of `targets`, directly or through others. */
struct ht_ranks ht_waiters_for(const struct ht_graph *graph, const struct ht_ranks *targets);

/* Says whether a walk may take an edge. */
typedef bool ht_edge_filter(const struct ht_graph *graph, int from, const struct ht_edge *edge);

/* Returns, for each vertex, the number of its strongly connected component. */
int *ht_components(const struct ht_graph *graph, ht_edge_filter *filter);

/* Returns a shortest cycle through a vertex, as the edges to take from it; none if there is no such cycle. It
 * starts with `first`, unless that is NULL. A rank that waits for any member does not wait for itself. */
struct ht_path {
    const struct ht_edge **items;
    size_t count, capacity;
};
struct ht_path ht_shortest_cycle(const struct ht_graph *graph, int start, const struct ht_edge *first,
                                 ht_edge_filter *filter);

#endif
