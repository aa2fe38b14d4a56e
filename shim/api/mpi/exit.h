/* Where a process was when it exited between MPI_Init and MPI_Finalize. An MPI ends a rank that way, from
 * inside the call, when it finds an error. */
#ifndef HT_MPI_EXIT_H
#define HT_MPI_EXIT_H

#include <stdbool.h>

/* Any context. Says whether an exit from now on would be early. */
void ht_mpi_exit_expect(bool early);

/* Any context, on the thread that exits. Logs the first early exit, and waits a bounded time for that. */
void ht_mpi_exit_check(void);

#endif
