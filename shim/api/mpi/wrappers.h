/* What stands between a program and a real MPI's function. Each wrapper is entered by a jump, with the
 * program's own arguments and return address, and on a thread whose slot is idle. */
#ifndef HT_MPI_WRAPPERS_H
#define HT_MPI_WRAPPERS_H

#include "shim/api/mpi/calls.h"

#pragma GCC visibility push(hidden)

/* What a wrapper cannot be given as an argument. Set just before the jump. */
extern __thread struct ht_mpi_next {
    void *function;     /* that the wrapper is to call */
    unsigned symbol;    /* not set on the hot path */
    const void *caller; /* nor this */
} ht_mpi_next;

/* Hot path, for an MPI of a known kind. By symbol / 2, since MPI_Send and PMPI_Send share one. */
extern void *const ht_mpi_wrappers[HT_MPI_SYMBOLS / 2];

/* For any call of an MPI of another kind. It times the call, and follows none of its pointers. */
extern void *const ht_mpi_timing_wrapper;

#pragma GCC visibility pop
#endif
