/* The moments of a job that need explaining, each with the best view of every rank at that moment. */
#ifndef HT_EPISODE_H
#define HT_EPISODE_H

#include "tools/hangtrap/model/stalls.h"

/* What came first, of the things that did not pass. A stall after a fault is a FAULT episode; a stall that
 * SIGTERM ended is a STALL episode. */
enum ht_episode_kind {
    HT_EPISODE_NONE,   /* the job runs, has ended, or was killed outright */
    HT_EPISODE_STALL,  /* a `stall` that is no listener's */
    HT_EPISODE_FAULT,  /* a `fault`, or MPI_Abort */
    HT_EPISODE_DEATH,  /* a neighbour found a process dead, with no fault or terminating signal before */
    HT_EPISODE_SIGNAL, /* SIGTERM or SIGINT */
    HT_EPISODE_DUMP,   /* nothing went wrong, but stacks were asked for */
};

/* One rank in an episode. Any member may be NULL. */
struct ht_view {
    const struct ht_proc *process;
    const struct ht_snapshot *snapshot; /* the best: its latest from before the job began to be torn down */
    const struct ht_snapshot *earlier;  /* its first of the episode, if that is another */
    const struct ht_thread *thread;     /* of `snapshot`: the stalled one, else main, else one in a call */
    const struct ht_event *stall;       /* its first stall of the episode */
};

struct ht_episode {
    enum ht_episode_kind kind;
    const struct ht_event *cause; /* the first event of that kind; NULL for NONE */
    struct ht_events stalls;      /* not listeners'; all still open, unless `recovered` */
    struct ht_events faults;      /* the likeliest origin first */
    double seconds;               /* how long the longest stall is known to have lasted */
    bool recovered;               /* a stall that ended; the job went on */
    bool failed;                  /* the job stalled, faulted, lost a rank or exited non-zero */
    struct ht_view *ranks;        /* one for each rank of the job */
    HT_LIST(const struct ht_snapshot *) snapshots; /* the views', then those of the ranks' other processes */
};

struct ht_episodes {
    struct ht_episode *last;                /* what ended the job or is still open; never NULL */
    HT_LIST(struct ht_episode *) recovered; /* the longest few */
    size_t recovered_count;                 /* of all that were logged */
    struct ht_unlogged unlogged;
    struct ht_events listeners; /* stalls of threads whose process worked on */
};

/* Says whether the job was already being ended on a fault's host: by a signal, the action or a death. */
bool ht_fault_is_late(const struct ht_event *fault);

/* Returns the monotonic time at which a `fault` or `mpi_abort` began. */
double ht_fault_began(const struct ht_event *fault);

struct ht_episodes ht_find_episodes(const struct ht_job *job);

/* Returns a view of the job by one round of snapshots. */
struct ht_episode *ht_round_episode(const struct ht_job *job, const char *round);

#define HT_LONG_WAIT 1.0 /* seconds; a job that is killed or dumped is always in some shorter wait */

/* Says whether a thread has been in its call for long enough to mean something. */
bool ht_has_waited_long(const struct ht_snapshot *snapshot, const struct ht_thread *thread,
                        const struct ht_episode *episode);

#endif
