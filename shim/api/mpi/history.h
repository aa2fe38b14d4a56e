/* What tells collectives of one kind apart: their sizes, and the places that they are called from. */
#ifndef HT_MPI_HISTORY_H
#define HT_MPI_HISTORY_H

#include "shim/api/mpi/comms.h"

#pragma GCC visibility push(hidden)

enum { HT_MPI_SITE_BITS = 9, HT_MPI_SITE_PROBES = 16 };

/* The blocking collectives that have returned to one place, on one communicator. */
struct ht_mpi_site {
    uint64_t key;
    uint32_t count, last; /* the number of the last */
    uintptr_t caller;
    uint32_t comm;
};
extern struct ht_mpi_site ht_mpi_sites[(1 << HT_MPI_SITE_BITS) + HT_MPI_SITE_PROBES];

/* Slow path, for a site that is new or has lost its first choice. */
struct ht_mpi_site *ht_mpi_site_claim(struct ht_mpi_site *first, uintptr_t caller, uint32_t comm);

static inline uint64_t ht_mpi_site_key(uintptr_t caller, uint32_t comm)
{
    return caller ^ (uint64_t)comm << 32;
}

/* Hot path. */
static inline __attribute__((always_inline)) void ht_mpi_count_site(uintptr_t caller, uint32_t comm,
                                                                    uint32_t number)
{
    struct ht_mpi_site *site = &ht_mpi_sites[ht_mpi_hash((uint32_t)caller ^ comm, HT_MPI_SITE_BITS)];

    if (__builtin_expect(site->key != ht_mpi_site_key(caller, comm), 0))
        site = ht_mpi_site_claim(site, caller, comm);
    site->count++;
    site->last = number;
}

/* Slow path. A communicator's handle, or a datatype's, is about to be free for another. */
void ht_mpi_history_forget_comm(uint32_t handle);
void ht_mpi_history_forget_datatype(uint32_t handle);

/* Watchdog thread. Defines a `history` in the log, which most ranks share, and writes its id. */
void ht_mpi_json_history(struct ht_text *json);

#pragma GCC visibility pop
#endif
