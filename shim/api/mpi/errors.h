/* Errors that MPI finds: those that a call returns, and those for which it ends the job. errno is kept. */
#ifndef HT_MPI_ERRORS_H
#define HT_MPI_ERRORS_H

#include "shim/stack/capture.h"

#pragma GCC visibility push(hidden)

/* Slow path, while the thread's call is still open. Logs the first errors of each call site. Returns `error`.
 */
int ht_mpi_call_failed(int error) __attribute__((cold));

/* Any context. Returns true to the first that asks, which is to log why the job is aborted. */
bool ht_mpi_claim_abort(void);

struct ht_mpi_fatal {
    struct ht_interruption where;
    int error;
    const char *stage;   /* "before" MPI_Init or "after" MPI_Finalize, else NULL */
    const char *message; /* MPI's own, or NULL */
};

/* Watchdog thread, while the thread that has the error waits. */
void ht_mpi_log_fatal(const struct ht_mpi_fatal *fatal);

#pragma GCC visibility pop
#endif
