/* Where a process was when it exited between MPI_Init and MPI_Finalize, and whether MPI made it exit. */
#ifndef HT_MPI_EXIT_H
#define HT_MPI_EXIT_H

#include <stdbool.h>

/* Any context. Says whether an exit from now on would be early. */
void ht_mpi_exit_expect(bool early);

/* Any context. With a session, MPI may be used before MPI_Init and after MPI_Finalize. */
void ht_mpi_exit_note_session(void);

/* Any context, on the thread that exits. Logs an exit that is early or MPI's doing, and waits a bounded time
 * for that. */
void ht_mpi_exit_check(int code);

#endif
