/* How many messages this process has sent to each peer, and asked for from it, by communicator and bucket of
 * tags. The command compares them with the peer's, to tell a message on its way from one that was never sent.
 * A blocking call is counted when it returns, a request when it starts. */
#ifndef HT_MPI_CHANNELS_H
#define HT_MPI_CHANNELS_H

#include "common/tags.h"
#include "shim/api/mpi/calls.h"
#include "shim/base/system.h"

#pragma GCC visibility push(hidden)

enum {
    HT_MPI_CHANNEL_BITS = 12,
    HT_MPI_CHANNEL_PROBES = 16,
    HT_MPI_CHANNELS = (1 << HT_MPI_CHANNEL_BITS) + HT_MPI_CHANNEL_PROBES,
};

enum ht_mpi_direction { HT_MPI_OUT, HT_MPI_IN };

struct ht_mpi_channel {
    uint64_t key; /* 0 if the entry is free */
    struct {
        uint32_t count, sum; /* the sum is of ht_tag_hash */
    } tallies[2];            /* by direction */
    int32_t tag;             /* the first that it saw */
    bool cancelled;
};

extern struct ht_mpi_channel ht_mpi_channels[HT_MPI_CHANNELS];

/* Set if several threads may be in MPI at once. */
extern bool ht_mpi_concurrent;

/* Set once a message has gone uncounted, after which no count can be trusted. */
extern bool ht_mpi_uncounted;

/* The communicator's handle, the peer, the tag's bucket, and last the tag's sign, which marks MPI_ANY_TAG. */
static inline uint64_t ht_mpi_channel_key(uint32_t comm, int32_t peer, int32_t tag)
{
    uint32_t bucket = ((uint32_t)tag << 1 | (uint32_t)tag >> 31) % (2 * HT_TAG_BUCKETS);
    return (uint64_t)comm << 32 | ((uint32_t)peer * (2 * HT_TAG_BUCKETS) + bucket);
}

static inline uint32_t ht_mpi_channel_comm(uint64_t key)
{
    return (uint32_t)(key >> 32);
}

static inline int32_t ht_mpi_channel_peer(uint64_t key)
{
    return ((int32_t)key & -(2 * HT_TAG_BUCKETS)) / (2 * HT_TAG_BUCKETS);
}

/* Returns the entry where a key most likely is. */
static inline struct ht_mpi_channel *ht_mpi_channel_home(uint64_t key)
{
    return &ht_mpi_channels[ht_spread(key, HT_MPI_CHANNEL_BITS)];
}

/* Any context. Returns a key's entry, or NULL. */
struct ht_mpi_channel *ht_mpi_channel_find(uint64_t key);

/* Slow path of ht_mpi_count: for a channel that is new or away from home, and for concurrent threads. */
uint32_t ht_mpi_count_slowly(enum ht_mpi_direction direction, uint64_t key, int32_t tag);

/* Hot path. Counts one send or receive, and returns its number in its channel, from 1. */
static inline __attribute__((always_inline)) uint32_t ht_mpi_count(enum ht_mpi_direction direction,
                                                                   uint32_t comm, int32_t peer, int32_t tag)
{
    uint64_t key = ht_mpi_channel_key(comm, peer, tag);
    struct ht_mpi_channel *channel = ht_mpi_channel_home(key);

    if (__builtin_expect(ht_mpi_concurrent || channel->key != key, 0))
        return ht_mpi_count_slowly(direction, key, tag);
    channel->tallies[direction].sum += ht_tag_hash(tag);
    return ++channel->tallies[direction].count;
}

/* Slow path. Frees the channels of a handle that now stands for another communicator. */
void ht_mpi_channels_reset(uint32_t comm);

#pragma GCC visibility pop
#endif
