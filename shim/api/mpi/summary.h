/* What a process has done on each communicator, for the log. Any context. */
#ifndef HT_MPI_SUMMARY_H
#define HT_MPI_SUMMARY_H

#include "common/text.h"

#pragma GCC visibility push(hidden)

/* Adds the keys `collectives` and `traffic`, in at most about `room` bytes. */
void ht_mpi_json_summary(struct ht_text *json, size_t room);

/* The same for a snapshot. */
void ht_mpi_describe_process(struct ht_text *json);

/* Watchdog thread. Adds `history` and `window_locks`. */
void ht_mpi_describe_snapshot(struct ht_text *json);

#pragma GCC visibility pop
#endif
