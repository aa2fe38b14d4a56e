/* What the rows of calls.def mean. */
#ifndef HT_NCCL_CALLS_H
#define HT_NCCL_CALLS_H

#include "shim/base/api.h"

enum {
    HT_NCCL_BEFORE_FIRST_ID = HT_FIRST_ID(4) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/nccl/calls.def"
#undef HT_CALL
};

enum { HT_NCCL_SUCCESS = 0, HT_NCCL_INTERNAL_ERROR = 3, HT_NCCL_IN_PROGRESS = 7 };

enum ht_nccl_role {
    HT_NCCL_COLLECTIVE,
    HT_NCCL_ROOTED, /* a collective whose root is `peer` */
    HT_NCCL_SEND,
    HT_NCCL_RECEIVE,
    HT_NCCL_INIT,     /* all who give the same `name` make one communicator */
    HT_NCCL_INIT_ALL, /* makes `size` ranks of one, all in this process */
    HT_NCCL_SPLIT,    /* a collective on the parent; `name` is the colour */
    HT_NCCL_SHRINK,   /* only those who remain call it; `count` do not */
    HT_NCCL_PLAIN,
    HT_NCCL_DESTROY,
    HT_NCCL_ABORT,
    HT_NCCL_POLL,
    HT_NCCL_GROUP_START,
    HT_NCCL_GROUP_END,
    HT_NCCL_GROUP_DROP, /* ends a group without issuing it */
};

struct ht_nccl_arguments {
    void *comm, *stream;
    size_t count;
    unsigned type;
    int peer, size, rank;
    void *out; /* where the new communicator's handle goes */
    const void *name;
    size_t name_size;
    const unsigned *state;
};

#endif
