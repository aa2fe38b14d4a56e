/* What the wait-for graph is made of. */
#ifndef HT_VERTEX_H
#define HT_VERTEX_H

#include "tools/hangtrap/model/episode.h"
#include "tools/hangtrap/model/phrase.h"
#include "tools/hangtrap/waits/operation.h"

enum ht_vertex_kind {
    HT_RANK_UNSEEN,     /* nothing tells where it was: dead, stopped, silent or too late to answer */
    HT_RANK_UNTIMED,    /* in no call that we saw, but it has threads whose calls go unseen */
    HT_RANK_OUTSIDE,    /* in no call that waits for other ranks */
    HT_RANK_BUSY,       /* still completing such calls */
    HT_RANK_WAITING,    /* in such a call; it has no edges if the call does not say for whom */
    HT_RANK_FINALIZING, /* ending its part in the job, or exited */
    HT_COLLECTIVE,      /* its edges lead to those who have not begun it; initializing and finalizing count */
    HT_ANY_MEMBER,      /* a receive from any member of a group */
};

struct ht_edge {
    int to;
    bool needed; /* nothing else will do; otherwise it is one of several candidates */
    const struct ht_operation *operation; /* NULL unless it leaves a rank, in a call with arguments */
};

/* Says whether the rank at an edge's end may still have to call something. If not, it only has to stay
 * responsive, and the edge is no part of a deadlock. */
static inline bool ht_edge_blocks(const struct ht_edge *edge)
{
    return !edge->operation || ht_may_block(edge->operation);
}

struct ht_vertex {
    enum ht_vertex_kind kind;
    HT_LIST(struct ht_edge) edges;
    bool partial; /* it may be waiting for something that has no edge */
    bool stuck;   /* no rank that can still act would release it */

    /* Ranks only. */
    const struct ht_value
        *thread; /* the record of the thread that waits, else of the one that matters most */
    const struct ht_value *counts;   /* the record that counts its collectives and messages, or NULL */
    struct ht_operations operations; /* thread by thread */
    struct ht_operations queued;     /* the last that it queued on its GPU, finished or not */
    bool gpu_held_up;                /* one of those cannot finish until another rank acts */
    int waits;                       /* how many of its threads wait, or might unseen */
    bool cut;                        /* a limit of the shim hides some of what it waits for */
    bool may_end;                    /* one of its waits may end with no further call by any rank */
    bool steady;                     /* two samples show that no thread moved, polled or computed */
    double seconds;                  /* in that call, or outside; 0 if unknown */

    /* The others only. */
    const struct ht_translator *api;
    const char *name; /* the collective's */
    uint64_t group;
    uint32_t number;
    bool numbered;
};

/* Vertex r is rank r, for all ranks of the job. The others follow. */
struct ht_graph {
    const struct ht_job *job;
    const struct ht_episode *episode;
    HT_LIST(struct ht_vertex) vertices;
};

#endif
