/* The wait-for graph of an episode. Its size, and the time to build it, are linear in the size of the logs:
 * all who wait for one collective, or for any member of one group, share a vertex that stands for it. */
#ifndef HT_GRAPH_H
#define HT_GRAPH_H

#include "tools/hangtrap/waits/vertex.h"

/* A collective may have an edge to an earlier one of its group, whose absentees it also waits for. */
struct ht_graph *ht_build_graph(const struct ht_job *job, const struct ht_episode *episode);

/* The second half of that: completes a graph that has only its ranks' vertices, with their operations. */
void ht_connect_graph(struct ht_graph *graph);

/* "rank 3", "MPI_Allreduce #8812", "any rank"; with the group, unless it is HT_WORLD. */
const char *ht_vertex_text(const struct ht_graph *graph, int vertex);

#endif
