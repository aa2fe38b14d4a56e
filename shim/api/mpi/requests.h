/* The call behind each request. MPIs recycle few handles, so an entry is not removed when its request
 * completes: the next request with that handle overwrites it. */
#ifndef HT_MPI_REQUESTS_H
#define HT_MPI_REQUESTS_H

#include "shim/api/mpi/channels.h"
#include "shim/api/mpi/comms.h"
#include "shim/api/mpi/library.h"

#pragma GCC visibility push(hidden)

enum { HT_MPI_REQUEST_BITS = 11, HT_MPI_REQUEST_PROBES = 8 };

struct ht_mpi_request {
    uint32_t key, id;
    struct ht_mpi_arguments arguments;
    uint32_t numbers[2]; /* of its send and its receive in their channels; 0 if it was never started */
};

extern struct ht_mpi_request ht_mpi_requests[(1 << HT_MPI_REQUEST_BITS) + HT_MPI_REQUEST_PROBES];

/* Set once a request has lost its entry. */
extern bool ht_mpi_requests_displaced;

/* Hot path. Counts the send, the receive or both of a call of some kind, and notes their numbers. */
static inline __attribute__((always_inline)) void
ht_mpi_count_messages(unsigned kind, const struct ht_mpi_arguments *arguments, uint32_t numbers[2])
{
    bool both = kind == HT_MPI_EXCHANGE;

    if (ht_mpi_sends(kind))
        numbers[HT_MPI_OUT] = ht_mpi_count(HT_MPI_OUT, arguments->comm, arguments->peer, arguments->tag);
    if (ht_mpi_receives(kind))
        numbers[HT_MPI_IN] =
            ht_mpi_count(HT_MPI_IN, arguments->comm, both ? arguments->source : arguments->peer,
                         both ? arguments->source_tag : arguments->tag);
}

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

/* Hot path. Returns the sum of an array of handles, which shows whether a call has changed any. */
static inline uint32_t ht_mpi_requests_sum(uintptr_t address, int count)
{
    uint32_t sum = 0;

    for (; address && ht_mpi.handle_size && count > 0; count--, address += ht_mpi.handle_size)
        sum += *(const uint32_t *)address;
    return sum;
}

/* Hot path. Counts the messages of an array of persistent requests, given their sum before they started. */
void ht_mpi_requests_started(uintptr_t address, int count, uint32_t sum);

/* Slow path. Whether the cancellation works is not known, so the counts of its channel are void. */
void ht_mpi_request_cancelled(uint32_t handle);

/* Any context. Returns the channel in which a request's send or receive was counted, or NULL. */
struct ht_mpi_channel *ht_mpi_request_channel(const struct ht_mpi_request *request,
                                              enum ht_mpi_direction direction);

/* Any context. Says whether it is a persistent send or receive that has never been started. */
bool ht_mpi_request_is_unstarted(const struct ht_mpi_request *request);

/* Any context. Copies a handle's entry; returns false if there is none. */
bool ht_mpi_request_read(uint32_t handle, struct ht_mpi_request *copy);

#pragma GCC visibility pop
#endif
