/* Where the waits lead. */
#ifndef HT_WAITS_ENDS_H
#define HT_WAITS_ENDS_H

#include "tools/hangtrap/waits/vertex.h"

/* The ranks of one kind that waits lead to. */
struct ht_ends {
    struct ht_ranks ranks;
    int waiter; /* a vertex with an edge to the first of them */
    const struct ht_edge *edge;
};

/* With `needed_only`, the last steps, from a rank through collectives, must each be needed. They must be
 * in any case where the shim could not list all that a rank waits for. */
struct ht_ends ht_find_ends(const struct ht_graph *graph, enum ht_vertex_kind kind, bool needed_only);

/* Returns the seconds of the longest wait that leads to any of `targets`. */
double ht_longest_wait_for(const struct ht_graph *graph, const struct ht_ranks *targets);

#endif
