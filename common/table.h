/* Layout of the node table: one shared-memory file for each user, job and node. All zeros is a valid empty
 * table. Any process of the job may die at any instruction, and the file may be damaged, so readers take no
 * lock, check every index, and follow no pointer in it unguarded. */
#ifndef HT_TABLE_H
#define HT_TABLE_H

#include "common/calls.h"
#include "common/logformat.h"

#include <stdint.h>

#define HT_MAX_PROCESSES 1024
#define HT_MAX_SLOTS 64                /* watched threads of one process */
#define HT_RECENT 8                    /* a power of two */
#define HT_DONE_STEP (256 / HT_RECENT) /* so that one byte of a slot's `done` is a place in the ring */
#define HT_TEST_BITS 5
#define HT_MAX_NESTED 3
#define HT_CALL_ARGS 6
#define HT_MAX_ONCE 4096 /* a power of two */

/* One call. `aux` and `arg` mean what the hook file of its API says. */
struct ht_call {
    uintptr_t caller;
    uint32_t aux, id; /* `id` is next to `arg` so that one move copies both */
    uintptr_t arg[HT_CALL_ARGS];
};

/* What a thread's MPI tests were about, by the hash of their keys, and its `polls` at each one's last use. */
struct ht_tests {
    uint32_t keys[1 << HT_TEST_BITS], ids[1 << HT_TEST_BITS], used_at[1 << HT_TEST_BITS];
    uint32_t displaced_at; /* when a key last took another's place */
};

/* Where a wrapper's frame is. `frame` is 0 when no call is open. */
struct ht_anchor {
    uintptr_t frame;
    uintptr_t caller_sp; /* only where the architecture cannot derive it from `frame` */
};

/* Written by its thread alone, with plain stores; sampled by watchdogs. */
struct ht_slot {
    struct ht_anchor anchor; /* of the outermost open call */
    uint32_t id;             /* that call, or else the last one */
    uint32_t done;           /* outermost calls completed, times HT_DONE_STEP */
    uint32_t polls;          /* outermost tests that returned in vain, and all outermost polls */
    uint32_t hits;           /* sum of what those polls reported as done */
    uint32_t inner_poll;     /* the last poll made inside another call */
    uint32_t depth;          /* open calls in `nested` */
    uint32_t nested_entries;
    uint32_t queued; /* nonzero while waiting for a semaphore */
    uint32_t spare[4];
    struct ht_call recent[HT_RECENT]; /* a ring; `done` points at the open call or last vain test */
    struct ht_call nested[HT_MAX_NESTED];
    struct ht_anchor nested_anchor[HT_MAX_NESTED];
    struct ht_tests tests; /* shows a loop that tests several things in turn */
} __attribute__((aligned(64)));

enum ht_gate { HT_GATE_REGISTER, HT_GATE_CONTEXT, HT_GATE_COUNT };

struct ht_gate_totals {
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

struct ht_process {
    uint32_t status;
    uint32_t beat; /* advanced by the watchdog */
    uint32_t bell; /* futex that wakes the watchdog */
    int32_t pid, watchdog_tid, rank;
    uint64_t start_time, pid_namespace; /* with `pid`, these tell the process from a namesake */
    uint32_t answered;                  /* the last round that it logged */
    uint32_t signal;                    /* the fatal or terminating signal that it is handling */
    uint32_t registering;               /* registrations in the driver now */
    uint64_t registered_at;             /* the node's `ticket` when the last one came back */
    struct ht_whereabouts where;
    struct ht_gate_totals gates[HT_GATE_COUNT];
    struct {
        uint64_t count, failed;
    } calls[HT_CALL_COUNT];
    struct ht_slot slots[HT_MAX_SLOTS];
} __attribute__((aligned(4096)));

enum ht_reason { HT_REASON_STALL, HT_REASON_DUMP, HT_REASON_ACTION, HT_REASON_SIGNAL, HT_REASON_COUNT };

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
    int64_t announced_at; /* when a stall was last mentioned on standard error */
    uint32_t decided;     /* 1 + `verdict` once some process is opening the next one */
    struct ht_round round[4];
    uint64_t ticket __attribute__((aligned(64)));            /* orders registrations on the node */
    uint64_t once[HT_MAX_ONCE] __attribute__((aligned(64))); /* keys of what is said once for each node */
    struct ht_process processes[HT_MAX_PROCESSES];
};

#endif
