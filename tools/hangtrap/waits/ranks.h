/* What one rank was doing in an episode, as far as waits are concerned. */
#ifndef HT_WAITS_RANKS_H
#define HT_WAITS_RANKS_H

#include "tools/hangtrap/waits/vertex.h"

/* Returns a rank's vertex, with its operations but no edges. */
struct ht_vertex ht_rank_vertex(const struct ht_job *job, const struct ht_episode *episode, int rank);

/* Returns the outermost open call of a thread's record, or NULL. */
const struct ht_value *ht_call_of(const struct ht_value *thread);

/* Says whether the samples of a thread show it running rather than waiting. */
bool ht_computes(const struct ht_value *thread);

/* Returns how many collectives a rank had begun in a group, or -1 if that is not known. */
int64_t ht_collectives_begun(const struct ht_vertex *rank, const struct ht_translator *api,
                             const char *group_key);

/* Says whether a host's heartbeat had stopped by some time of the file system's clock. */
bool ht_has_missed_beats(const struct ht_host *host, double now);

/* Says whether a process is known to have ended with no record of why. */
bool ht_has_vanished(const struct ht_job *job, const struct ht_proc *process);

/* Says whether a process, which may be NULL, ended of its own will between MPI_Init and MPI_Finalize. */
bool ht_exited_in_mpi(const struct ht_proc *process);

/* Says whether a thread has slept all through its snapshot's interval on one of libc's own locks. */
bool ht_sleeps_on_libc_lock(const struct ht_job *job, const struct ht_value *thread);

#endif
