/* Work that ranks have queued on their GPUs. A call that queues an operation returns at once, and its thread
 * waits later, in a synchronize or a copy. Playing the ranks' queues against each other shows which
 * operations cannot have finished, and so what such a wait is for. */
#ifndef HT_WAITS_STREAMS_H
#define HT_WAITS_STREAMS_H

#include "tools/hangtrap/waits/vertex.h"

#define HT_MAX_STREAMS 128

/* Where the members of a group come together: for one collective, or one message. */
struct ht_meeting {
    struct ht_ranks behind;            /* the ranks that have not queued their part */
    bool unidentified;                 /* and there are more, of which the logs do not tell the rank */
    HT_LIST(struct ht_queued *) parts; /* those that are still in a queue; the rest are taken for finished */
    size_t unreached;                  /* of those, how many are not yet at the front of their streams */
    bool differs;
    struct ht_ranks absent;
};

struct ht_queued {
    struct ht_operation operation;
    struct ht_meeting *meeting;
    int rank;
    int stream;    /* below HT_MAX_STREAMS, or -1 if it is in none */
    int64_t batch; /* neighbours with one batch start together */
    bool held;     /* it has not been issued */
    bool done;
    bool may_finish_alone; /* it only gives data, and so little that a buffer may take it */
    bool reached, finished;
};

/* Oldest first. */
struct ht_queue {
    struct ht_queued *items;
    size_t count, capacity;
};

/* Takes each rank's queue. Gives the vertex of each rank that waits for its GPU the operations in its way. */
void ht_add_queued_waits(struct ht_graph *graph, struct ht_queue *queues);

/* Returns the thread by which a rank has long waited for its GPU, or NULL. A side thread that polls, as
 * PyTorch's watchdog does, shows only that some work is unfinished, and counts only with `sides`. */
const struct ht_thread *ht_gpu_waiter(const struct ht_episode *episode, int rank, bool sides);

/* Says whether other ranks, rather than a kernel of its own, explain why a rank's GPU does not finish. */
bool ht_gpu_waits_for_ranks(const struct ht_vertex *vertex);

#endif
