/* What an MPI call in the log waits for. */
#ifndef HT_OPERATION_H
#define HT_OPERATION_H

#include "tools/hangtrap/model/model.h"

enum { HT_WORLD = 1 /* the id of MPI_COMM_WORLD */, HT_ANY = -1, HT_NOBODY = -2 };

enum ht_direction { HT_SENDS, HT_RECEIVES, HT_MEETS };

/* A send, a receive or a collective. MPI_Sendrecv makes two, and a wait one for each request. */
struct ht_operation {
    enum ht_direction direction;
    int peer, tag; /* the peer of a collective is its root, or HT_NOBODY */
    uint32_t number;
    bool matched;   /* its peer is in the other half of it, so neither program is in the way */
    bool set_aside; /* it may be complete, and another in its wait evidently is not */
    uint64_t comm;
    const char *name;
    const struct ht_value *arguments;
    const struct ht_value *call;   /* the call itself, or the wait that it is a request of */
    const struct ht_value *thread; /* the record that holds `call` */
};

struct ht_operations {
    struct ht_operation *items;
    size_t count, capacity;
};

/* Appends the operations of a call. Returns false if it may be waiting for something else as well. */
bool ht_add_operations(struct ht_operations *operations, const struct ht_job *job,
                       const struct ht_value *call, const struct ht_value *thread);

/* Says whether a receive would take what `sender` sends. */
bool ht_would_match(const struct ht_operation *receive, int sender, const struct ht_operation *send);

/* Returns a communicator's members, of both groups if it has two; none if it is not defined. */
struct ht_members {
    int *items;
    size_t count, capacity;
    size_t first_group; /* how many belong to the first group */
};
struct ht_members ht_members_of(const struct ht_job *job, uint64_t comm);

/* "" for MPI_COMM_WORLD, else " on a communicator of 4 ranks from MPI_Comm_split". */
const char *ht_on_comm(const struct ht_job *job, uint64_t comm);

/* "MPI_Send to rank 1 (tag 7, 4 MiB)", "MPI_Wait for MPI_Irecv from any rank (any tag)", "MPI_Bcast #3 (root
 * 0)"
 */
const char *ht_operation_text(const struct ht_job *job, const struct ht_operation *operation);

#endif
