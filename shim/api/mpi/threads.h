/* Notices threads that use MPI beyond the level that it provides. */
#ifndef HT_MPI_THREADS_H
#define HT_MPI_THREADS_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { HT_MPI_THREAD_SERIALIZED = 2, HT_MPI_THREAD_MULTIPLE = 3 }; /* in Open MPI and MPICH */

/* Slow path, on the thread that has initialized MPI. */
void ht_mpi_threads_start(int level);

/* Slow path, before an outermost call; errno is kept. Returns true if all calls are to come by here for now:
 * a second thread has just begun, and a clash would bring the job down sooner than the watchdog looks. */
bool ht_mpi_threads_check(unsigned id, const void *caller);

/* Watchdog thread. Looks for two threads that are in MPI at once. */
void ht_mpi_threads_watch(void);

#pragma GCC visibility pop
#endif
