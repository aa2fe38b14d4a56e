/* Which function a call of an exported MPI name would have reached without the shim, and whose it is. A
 * process may hold a real MPI and several serial stand-ins, each for its own callers. Slow path; errno is
 * kept. */
#ifndef HT_MPI_BINDING_H
#define HT_MPI_BINDING_H

#include "shim/api/mpi/calls.h"

#pragma GCC visibility push(hidden)

/* Told by a library's symbols alone. A profiler counts as the MPI behind it. */
enum ht_mpi_owner {
    HT_MPI_STAND_IN, /* or nobody, or a second MPI: calls are passed through */
    HT_MPI_OTHER,    /* an MPI of no known kind: calls are timed */
    HT_MPI_KNOWN,    /* the one that library.h describes: calls are recorded */
};

struct ht_mpi_target {
    void *function; /* NULL if the owner lacks it */
    enum ht_mpi_owner owner;
    bool everyones; /* it came with the program, so that every caller reaches it, for good */
};

/* `caller` is the call's return address. */
struct ht_mpi_target ht_mpi_target(unsigned symbol, const void *caller);

/* Returns what dlsym is to give for `real`: the export of that name if it is sure to lead there. */
void *ht_mpi_route(const char *name, void *real, void *wrapper);

#pragma GCC visibility pop
#endif
