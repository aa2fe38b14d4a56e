/* Where a rank is, going by its host's last heartbeat rather than by a stack. */
#ifndef HT_LAST_SEEN_H
#define HT_LAST_SEEN_H

#include "tools/hangtrap/model/model.h"

/* Strings are interned. */
struct ht_last_seen {
    const char *site; /* "solver.c:204", or "" */
    const char *text; /* "in MPI_Barrier", "after MPI_Send", "stopped, in MPI_Recv", "exited" */
    double seconds;   /* for which that has been so; negative if that means nothing */
    bool live;        /* it had not ended */
};

/* `process` may be NULL, for a rank that logged nothing. */
struct ht_last_seen ht_last_seen(const struct ht_job *job, const struct ht_proc *process);

#endif
