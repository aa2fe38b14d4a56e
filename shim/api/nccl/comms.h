/* This process's communicators. Members agree on an id with no message: it is a hash of the unique id, or of
 * the parent's id, how many were made from that, and the colour. Slow path unless noted. */
#ifndef HT_NCCL_COMMS_H
#define HT_NCCL_COMMS_H

#include <stdbool.h>
#include <stdint.h>

/* One rank of one communicator. NCCL lets one thread at a time use it. Entries are never reused. */
struct ht_nccl_comm {
    uint64_t id;  /* 0 until the rest is written */
    void *handle; /* NULL until NCCL has stored it at `out`, which a group or a non-blocking call puts off */
    void *out;
    int size, rank; /* the size is 0 until NCCL has been asked */
    unsigned made_by;
    uint32_t collectives, children;
    uint32_t *messages; /* sends to each rank, then receives from each; NULL before the first */
    bool destroyed;
};

/* Enters one, with the members that are known before NCCL makes it. Returns NULL if there is no room. */
struct ht_nccl_comm *ht_nccl_comm_add(struct ht_nccl_comm comm);

/* Returns a handle's entry, or NULL. `function` is NULL, or any of that NCCL's, which is then asked for a
 * size and rank that are not known yet. */
struct ht_nccl_comm *ht_nccl_comm_of(void *handle, const void *function);

/* Returns the count of sends to a peer or of receives from it, or NULL. */
uint32_t *ht_nccl_messages(struct ht_nccl_comm *comm, int peer, bool receives);

/* Any context. Returns the entry that is `age` older than the newest, or NULL past the oldest. */
const struct ht_nccl_comm *ht_nccl_comm_at(unsigned age);

/* Any context. Says whether something went unrecorded, so that what is not listed may yet exist. */
bool ht_nccl_comms_are_cut(void);

/* In a forked child, which is a member of none. */
void ht_nccl_comms_forget(void);

#endif
