/* Layout of the node table: one shared-memory file for each user, job and node. All zeros is a valid empty
 * table. Any process of the job may die at any instruction, and the file may be damaged, so readers take no
 * lock, check every index, and follow no pointer in it unguarded. */
#ifndef HT_TABLE_H
#define HT_TABLE_H

#include "common/logformat.h"

#include <stdint.h>

#define HT_MAX_PROCESSES 1024
#define HT_MAX_COUNTS 128 /* kinds of call that one process counts */
#define HT_MAX_ONCE 4096  /* a power of two */

enum ht_semaphore { HT_SEMAPHORE_REGISTER, HT_SEMAPHORE_CONTEXT, HT_SEMAPHORES };

struct ht_semaphore_totals {
    uint64_t taken, waits, waited_us, longest_us, bypassed;
};

enum ht_status {
    HT_STATUS_FREE,
    HT_STATUS_JOINING,
    HT_STATUS_RUNNING,
    HT_STATUS_REPLACED, /* by exec */
    HT_STATUS_EXITED,
    HT_STATUS_DEAD,
};

/* Where a process is, as its watchdog last saw it. */
struct ht_whereabouts {
    uint32_t id, inside;
    int64_t milliseconds; /* in that call, or since it */
    uint64_t module, offset;
};

/* What a blocked process waits for. */
struct ht_long_wait {
    uint64_t hash; /* of `json`, which tells a reader that it is whole; 0 if there is no such wait */
    char json[1528];
};

struct ht_process {
    uint32_t status;
    uint32_t beat; /* advanced by the watchdog */
    uint32_t bell; /* futex that wakes the watchdog */
    int32_t pid, watchdog_tid, rank;
    uint64_t start_time, pid_namespace; /* with `pid`, these tell the process from a namesake */
    uint32_t answered;                  /* the last round that it logged */
    uint32_t signal;                    /* the fatal or terminating signal that it is handling */
    uint32_t forked, stacks_wanted;     /* it is a rank's child; that rank has been signalled */
    uint32_t registering;               /* registrations in the driver now */
    uint64_t registered_at;             /* the node's `ticket` when the last one came back */
    struct ht_whereabouts where;
    uint64_t resident, memory_limit; /* bytes, at the last tick */
    uint32_t limited_by_cgroup;      /* else the limit is all that the node has */
    struct ht_long_wait wait;
    struct ht_semaphore_totals semaphores[HT_SEMAPHORES];
    uint32_t unlogged_stalls; /* that their ration kept out of the log */
    int64_t longest_unlogged_ms;
    struct ht_count {
        uint32_t id, failed;
        uint64_t count;
    } counts[HT_MAX_COUNTS]; /* open addressing, by id */
} __attribute__((aligned(64)));

enum ht_reason {
    HT_REASON_STALL,
    HT_REASON_DUMP,
    HT_REASON_ACTION,
    HT_REASON_SIGNAL,
    HT_REASON_PROOF,  /* `hangtrap run` suspects a deadlock */
    HT_REASON_PROVED, /* it is sure; this asks for no stacks */
    HT_REASON_COUNT
};

/* A request that every process log its stacks. */
struct ht_round {
    uint32_t number; /* 0 while the entry is being written */
    uint32_t reason;
    char name[HT_ROUND_MAX];
};

struct ht_node {
    uint64_t magic;
    uint64_t nonce;     /* tells this table from an earlier one of the same name */
    uint32_t joins;     /* counts arrivals; the top bit closes the table */
    uint32_t used;      /* entries of `processes` ever handed out */
    uint32_t leader;    /* 1 + the index of the process that does the node's chores */
    uint32_t rounds;    /* rounds opened; the newest is round[rounds % 4] */
    uint32_t verdict;   /* the round that precedes the action, once it is decided */
    uint32_t ending;    /* a terminating signal has reached the node */
    uint32_t oom_kills; /* 1 + the cgroup's count when the job began, or 0 if unknown */
    uint32_t states;    /* state files written */
    uint32_t directory; /* which of JOB, JOB.2, ... the run has, or 0 until that is settled */
    uint64_t seen_request, seen_verdict; /* hashes of the control files, as last acted on */
    /* Monotonic times: of the newest round for a stall; of the last completion seen here, and elsewhere. */
    int64_t opened_at, active_at, remote_active_at;
    /* The same of the last work of any kind, kept only with an idle timeout; and which has been called a
     * stall. */
    int64_t awake_at, remote_awake_at, idle_claimed;
    int64_t announced_at; /* when a stall was last mentioned on standard error */
    uint32_t decided;     /* 1 + `verdict` once some process is opening the next one */
    struct ht_round round[4];
    uint64_t ticket __attribute__((aligned(64)));            /* orders registrations on the node */
    uint64_t once[HT_MAX_ONCE] __attribute__((aligned(64))); /* keys of what is said once for each node */
    struct ht_process processes[HT_MAX_PROCESSES];
};

#endif
