/* The call behind each request. MPIs recycle few handles, so an entry is not removed when its request
 * completes: the next request with that handle overwrites it. */
#ifndef HT_MPI_REQUESTS_H
#define HT_MPI_REQUESTS_H

#include "shim/api/mpi/comms.h"

#pragma GCC visibility push(hidden)

enum { HT_MPI_REQUEST_BITS = 11, HT_MPI_REQUEST_PROBES = 8 };

struct ht_mpi_request {
    uint32_t key, id;
    struct ht_mpi_arguments arguments;
};

extern struct ht_mpi_request ht_mpi_requests[(1 << HT_MPI_REQUEST_BITS) + HT_MPI_REQUEST_PROBES];

/* Hot path. Each handle has a key of its own, whose top bits give its place. Only 0 has the key 0. */
static inline uint32_t ht_mpi_request_key(uint32_t handle)
{
    return handle * HT_MPI_MULTIPLIER;
}

/* Hot path. Returns the key of a test: its request, the address of its requests, or else whom it probes. */
static inline uint32_t ht_mpi_test_key(struct ht_mpi_row row, const struct ht_mpi_arguments *arguments)
{
    if (row.request)
        return (uint32_t)arguments->requests;
    return row.comm ? arguments->comm * HT_MPI_MULTIPLIER + (uint32_t)arguments->peer : 1;
}

/* Slow path, for a key that is new or has lost its first choice. When all its places are taken, it
 * displaces another request, which is unknown from then on. */
struct ht_mpi_request *ht_mpi_request_claim(uint32_t key);

/* Hot path. Returns the place where a key most likely is. */
static inline struct ht_mpi_request *ht_mpi_request_place(uint32_t key)
{
    return &ht_mpi_requests[key >> (32 - HT_MPI_REQUEST_BITS)];
}

/* Any context. Says whether a handle is null, or stands for every request that was complete from the start.
 */
bool ht_mpi_request_is_done(uint32_t handle);

/* Any context. Copies a handle's entry; returns false if there is none. */
bool ht_mpi_request_read(uint32_t handle, struct ht_mpi_request *copy);

#pragma GCC visibility pop
#endif
