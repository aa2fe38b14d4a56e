/* How many handles each call site has made that are still alive. A site is logged, with a stack, when that
 * reaches a thousand and each time it doubles, and again when it has fallen. Slow path; errno is kept. */
#ifndef HT_MPI_LEAKS_H
#define HT_MPI_LEAKS_H

#include "shim/base/api.h"

#pragma GCC visibility push(hidden)

enum ht_mpi_handle { HT_MPI_COMMUNICATOR, HT_MPI_WINDOW, HT_MPI_DATATYPE, HT_MPI_REQUEST, HT_MPI_HANDLES };

/* `call` is the open one, which made the handle. */
void ht_mpi_handle_made(enum ht_mpi_handle kind, uint32_t handle, const struct ht_call *call);
void ht_mpi_handle_freed(enum ht_mpi_handle kind, uint32_t handle);

/* Completions are not seen. But MPI reuses the handles of requests, so one that is new shows that all the
 * others are in use. For requests that find the table of requests full. */
void ht_mpi_request_overflowed(uint32_t handle, const struct ht_call *call);

#pragma GCC visibility pop
#endif
