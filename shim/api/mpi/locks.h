/* The locks on windows that this process has been granted. An MPI may grant one before it has it, and wait in
 * a later call. */
#ifndef HT_MPI_LOCKS_H
#define HT_MPI_LOCKS_H

#include "shim/api/mpi/calls.h"

#include "common/text.h"

#pragma GCC visibility push(hidden)

enum { HT_OPEN_MPI_LOCK_EXCLUSIVE = 1, HT_MPICH_LOCK_EXCLUSIVE = 234 };

/* Hot path, when a call of kind LOCK or UNLOCK has succeeded. `all` says that it names no target. */
void ht_mpi_locked(const struct ht_call *call, bool all);
void ht_mpi_unlocked(const struct ht_call *call, bool all);

/* Any context. Says whether a lock type is MPI_LOCK_EXCLUSIVE. */
bool ht_mpi_is_exclusive(int type);

/* Watchdog thread. Writes "window_locks", if there are any. One that found no room is left out. */
void ht_mpi_json_locks(struct ht_text *json);

#pragma GCC visibility pop
#endif
