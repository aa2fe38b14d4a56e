/* The start and end of MPI in this process. Slow path; errno is kept. */
#ifndef HT_MPI_EVENTS_H
#define HT_MPI_EVENTS_H

#include "common/text.h"
#include "shim/state/slot.h"

#pragma GCC visibility push(hidden)

/* After MPI_Init has succeeded: logs it and, in a known MPI, prepares the tables. */
void ht_mpi_initialized(bool known);

/* Before MPI_Finalize and MPI_Abort. */
void ht_mpi_finalizing(struct ht_slot *slot);
void ht_mpi_aborting(int code, uintptr_t frame);

#pragma GCC visibility pop
#endif
