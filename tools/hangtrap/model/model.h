/* One job's logs in memory; hangtrap-log(5) describes the records. Each record is kept whole as a value, so a
 * new record type or key needs no change here. All of it lives in the pool. */
#ifndef HT_MODEL_H
#define HT_MODEL_H

#include "tools/hangtrap/base/value.h"

#ifndef HT_RANK_LIMIT
#define HT_RANK_LIMIT (1 << 22) /* a rank or size past this is taken for damage */
#endif

/* Any record that is not a definition, a `node` line or a state line. */
struct ht_event {
    const char *type;
    const struct ht_value *record; /* without the keys that the other members stand for */
    double wall, mono; /* `mono` compares only within a host; `wall` across hosts is a hint at best */
    struct ht_proc *process;
};

struct ht_events {
    const struct ht_event **items;
    size_t count, capacity;
};

struct ht_thread {
    const struct ht_value *record; /* for states, cpu, wchan, file, recent, ... */
    const struct ht_value *call;   /* its outermost open call, or the one that it polls; else NULL */
    int tid;
    bool main, stalled, polling, queued, moved;
};

/* One process's answer to a round, with the parts marked `more` joined to it. */
struct ht_snapshot {
    const struct ht_event *event; /* the first part, which has the keys about the whole process */
    const char *round, *reason;
    HT_LIST(struct ht_thread) threads;
};

#define HT_TYPE_BIT(type) (UINT64_C(1) << (ht_hash_string(HT_HASH_SEED, type) % 64))

struct ht_proc {
    int pid, rank;
    bool forked;
    uint64_t types; /* HT_TYPE_BIT of its events, which spares most searches for one that it lacks */
    uint64_t facts; /* the id that its last `setup` gave, or 0 */
    struct ht_host *host;
    struct ht_events events;                 /* all of its own, oldest first */
    HT_LIST(struct ht_snapshot *) snapshots; /* oldest first */
    /* Each may be NULL. `fault` and `signal` are the first of their type. */
    const struct ht_event *start, *exit, *fault, *signal, *action;
    struct ht_event *setup;       /* its only one, with the record of the last */
    const struct ht_event *death; /* the `neighbour` event that first found it dead */
    struct ht_events sightings;   /* all `neighbour` events about it */
    const struct ht_value *state; /* its line of the state file */
};

struct ht_host {
    const char *name;
    const struct ht_value *node;  /* the first line of its events, or NULL */
    const struct ht_value *state; /* the first line of its state file, or NULL */
    const char *state_path;       /* or NULL */
    double state_written;         /* that file's modification time, by the file system's clock; else 0 */
    struct ht_events events;      /* oldest first */
    uint64_t types;               /* HT_TYPE_BIT of those */
    HT_LIST(struct ht_proc *) processes;
};

/* A job that spawned has one of these for each world, and one for the whole. The whole has all hosts and
 * events and the sum of the sizes, but no `ranks`: a rank's number means something only in its world. */
struct ht_job {
    const char *name, *directory;
    int size;                        /* the launcher's word, or one more than the highest rank seen */
    HT_LIST(struct ht_host *) hosts; /* by name */
    struct ht_proc **ranks;          /* each rank's principal process; NULL for a rank that logged nothing */
    struct ht_strings skipped;       /* what could not be read, by file and line */
    bool size_known;                 /* false if no launcher told it */
    bool launcher_failed;            /* known only to `hangtrap run`; no rank is running any more */
    const char *sysroot;             /* where to look for its binaries first, or NULL */
    struct ht_map events;            /* by type, kept here by ht_events_of */
    struct ht_map definitions, definitions_by_type;
    struct ht_symbols *symbols;      /* kept here by ht_symbols_of */
    HT_LIST(struct ht_job *) worlds; /* of the whole; just itself, if nothing was spawned */
    const struct ht_job *whole;      /* of one world among several, else NULL */
    int world;                       /* its number; 0 is the one that was launched */
    bool guessed;                    /* as in struct ht_world */
};

/* Returns all events of a type, host by host and oldest first within each. Never NULL. */
const struct ht_events *ht_events_of(const struct ht_job *job, const char *type);

/* Returns a process's newest event of a type, or NULL. `process` may be NULL. */
const struct ht_event *ht_last_event(const struct ht_proc *process, const char *type);

/* Returns the definition, such as a "comm" or "facts", with this id; or NULL. A definition is any record
 * with an `id` and no `pid`. */
const struct ht_value *ht_definition(const struct ht_job *job, const char *type, uint64_t id);

struct ht_values {
    const struct ht_value **items;
    size_t count, capacity;
};

/* Returns each distinct definition of a type. Never NULL. */
const struct ht_values *ht_definitions_of(const struct ht_job *job, const char *type);

/* Returns the seconds from one event to another: by the monotonic clock on one host, else by wall clocks. */
double ht_seconds_between(const struct ht_event *from, const struct ht_event *to);

/* Says whether the process ended by itself with status 0. */
bool ht_exited_well(const struct ht_proc *process);

/* Makes a thread of a snapshot's entry, or of a `stall` or `fault` record. */
struct ht_thread ht_thread_from(const struct ht_value *record);

/* Says whether all that is here of a host is its state file. */
bool ht_lacks_events(const struct ht_host *host);

/* Returns a host's value of a HANGTRAP_ variable, or "". */
const char *ht_host_setting(const struct ht_host *host, const char *name);

#endif
