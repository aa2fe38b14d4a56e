/* What tells collectives of one kind apart: their sizes, and the places that they are called from. */
#ifndef HT_MPI_HISTORY_H
#define HT_MPI_HISTORY_H

#include "shim/api/mpi/comms.h"

#pragma GCC visibility push(hidden)

enum { HT_MPI_SITE_BITS = 9, HT_MPI_SITE_PROBES = 16 };

/* The blocking collectives that have returned to one place, on one communicator. */
struct ht_mpi_site {
    uint64_t key;
    uintptr_t caller;
    uint32_t count, comm;
    uint32_t last; /* the number of the last */
};
extern struct ht_mpi_site ht_mpi_sites[(1 << HT_MPI_SITE_BITS) + HT_MPI_SITE_PROBES];

static inline uint64_t ht_mpi_site_key(const struct ht_call *call)
{
    return call->caller ^ (uint64_t)((const struct ht_mpi_arguments *)call->arg)->comm << 32;
}

static inline struct ht_mpi_site *ht_mpi_site_place(uint64_t key)
{
    return &ht_mpi_sites[ht_spread(key, HT_MPI_SITE_BITS)];
}

/* Slow path, for a site that is new or has lost its first choice. */
void ht_mpi_count_site_elsewhere(const struct ht_call *call);

/* Hot path. */
static inline __attribute__((always_inline)) void ht_mpi_count_site(const struct ht_call *call)
{
    struct ht_mpi_site *site = ht_mpi_site_place(ht_mpi_site_key(call));

    if (__builtin_expect(site->key != ht_mpi_site_key(call), 0)) {
        ht_mpi_count_site_elsewhere(call);
        return;
    }
    site->count++;
    site->last = ((const struct ht_mpi_arguments *)call->arg)->number;
}

/* Slow path. A communicator's handle, or a datatype's, is about to be free for another. */
void ht_mpi_history_forget_comm(uint32_t handle);
void ht_mpi_history_forget_datatype(uint32_t handle);

/* Watchdog thread. Defines a `history` in the log, which most ranks share, and writes its id. */
void ht_mpi_json_history(struct ht_text *json);

#pragma GCC visibility pop
#endif
