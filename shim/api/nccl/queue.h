/* The last operations that this process queued. NCCL's calls return before their work is done, so a rank that
 * waits for another does so later, in a synchronize. Slow path unless noted. */
#ifndef HT_NCCL_QUEUE_H
#define HT_NCCL_QUEUE_H

#include "shim/api/nccl/comms.h"

#define HT_NCCL_QUEUE 256

enum ht_nccl_state {
    HT_NCCL_HELD,    /* in a group that is still open */
    HT_NCCL_ISSUING, /* its call, or its group's end, has not returned */
    HT_NCCL_ISSUED,
    HT_NCCL_DONE, /* known only of those that make communicators */
    HT_NCCL_WITHDRAWN,
};

struct ht_nccl_operation {
    uint64_t position; /* from 1; 0 while the entry is written */
    uint64_t batch;    /* the position of the first of those that are issued together */
    struct ht_nccl_comm *comm;
    uint32_t *count; /* of its kind on that communicator, or NULL for joining one */
    uint32_t number; /* that count, with this one */
    unsigned id, state;
    int peer;      /* or root, or -1 */
    int64_t bytes; /* or -1 */
    const void *stream;
    bool on_host; /* it is in no stream */
    uintptr_t caller;
    uint64_t python;
};

/* Numbers an operation and holds it, with the others of the calling thread. */
void ht_nccl_queue(struct ht_nccl_operation operation);

/* Moves those on to a state. From HT_NCCL_ISSUED on they are no longer the thread's, and HT_NCCL_DONE applies
 * only to those on the host: the rest are issued. */
void ht_nccl_queue_advance(enum ht_nccl_state state);

/* Any context. Copies the last ones, oldest first, and returns how many. */
unsigned ht_nccl_queue_read(struct ht_nccl_operation copies[HT_NCCL_QUEUE]);

#endif
