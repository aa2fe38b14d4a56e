/* The wait-for graph of an episode. Its size, and the time to build it, are linear in the size of the logs:
 * all who wait for one collective, or for any member of one communicator, share a vertex that stands for it.
 */
#ifndef HT_GRAPH_H
#define HT_GRAPH_H

#include "tools/hangtrap/rules/rule.h"
#include "tools/hangtrap/waits/operation.h"

enum ht_vertex_kind {
    HT_RANK_UNSEEN,     /* nothing tells where it was: dead, stopped, silent or too late to answer */
    HT_RANK_OUTSIDE,    /* in no MPI call */
    HT_RANK_BUSY,       /* still completing MPI calls */
    HT_RANK_WAITING,    /* in an MPI call; it has no edges if the call does not say for whom */
    HT_RANK_FINALIZING, /* in or past MPI_Finalize, or exited */
    HT_COLLECTIVE,      /* its edges lead to those who have not begun it; MPI_Init and MPI_Finalize count */
    HT_ANY_MEMBER,      /* MPI_ANY_SOURCE */
};

struct ht_edge {
    int to;
    bool needed; /* nothing else will do; otherwise it is one of several candidates */
    const struct ht_operation *operation; /* NULL unless it leaves a rank, in a call with arguments */
};

struct ht_vertex {
    enum ht_vertex_kind kind;
    HT_LIST(struct ht_edge) edges;
    bool partial; /* it may be waiting for something that has no edge */
    bool stuck;   /* no rank that can still act would release it */

    /* Ranks only. */
    const struct ht_value
        *thread; /* the record of the thread that waits, else of the one that matters most */
    struct ht_operations operations;
    double seconds; /* in that call, or outside; 0 if unknown */
    bool steady;    /* two samples show that no thread moved, polled or computed */

    /* The others only. */
    const char *name; /* the collective's */
    uint64_t comm;
    uint32_t number;
};

/* Vertex r is rank r, for all ranks of the job. The others follow. */
struct ht_graph {
    const struct ht_job *job;
    const struct ht_episode *episode;
    HT_LIST(struct ht_vertex) vertices;
};

/* A collective may have an edge to an earlier one on its communicator, whose absentees it also waits for. */
struct ht_graph *ht_build_graph(const struct ht_job *job, const struct ht_episode *episode);

/* The same, built once for a case. */
const struct ht_graph *ht_graph_of(struct ht_case *c);

/* "rank 3", "MPI_Allreduce #8812", "any rank"; with the communicator, unless it is MPI_COMM_WORLD. */
const char *ht_vertex_text(const struct ht_graph *graph, int vertex);

#endif
