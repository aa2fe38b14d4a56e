/* Where a rank is, going by its host's last heartbeat rather than by a stack. */
#ifndef HT_WHEREABOUTS_H
#define HT_WHEREABOUTS_H

#include "tools/hangtrap/model/model.h"

/* Strings are interned. */
struct ht_spot {
    const char *site; /* "solver.c:204", or "" */
    const char *text; /* "in MPI_Barrier", "after MPI_Send", "stopped, in MPI_Recv", "exited" */
    double seconds;   /* for which that has been so; negative if that means nothing */
    bool live;        /* it had not ended */
};

/* `process` may be NULL, for a rank that logged nothing. */
struct ht_spot ht_spot_of(const struct ht_job *job, const struct ht_proc *process);

#endif
