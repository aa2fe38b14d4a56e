/* The members of a group, as world ranks. Lists are shared, and never changed or freed, so that any context
 * may read one. */
#ifndef HT_MPI_MEMBERS_H
#define HT_MPI_MEMBERS_H

#include "common/text.h"

#pragma GCC visibility push(hidden)

struct ht_mpi_members {
    const struct ht_mpi_members *next;
    uint64_t hash; /* equal in all processes for equal lists */
    int size, run_count;
    struct ht_mpi_run {
        int first, step, length;
    } runs[];
};

/* Slow path. Returns the members of a communicator's own or remote group. Gives NULL if one is outside
 * MPI_COMM_WORLD, or if the list is too irregular to keep. */
const struct ht_mpi_members *ht_mpi_members_of(uintptr_t comm, bool remote);

/* Slow path. Returns the list of `length` consecutive world ranks, or NULL. */
const struct ht_mpi_members *ht_mpi_members_from(int first, int length);

/* Returns the world rank of a member, or -1. */
int ht_mpi_world_rank(const struct ht_mpi_members *members, int rank);

/* The inverse of that. */
int ht_mpi_member_rank(const struct ht_mpi_members *members, int world_rank);

/* Writes a list as a JSON string of runs. */
void ht_mpi_json_members(struct ht_text *json, const char *key, const struct ht_mpi_members *members);

#pragma GCC visibility pop
#endif
