/* What a rank waits for, in terms that hold for any API. A translator makes these from the calls in the log;
 * the graph and the rules know nothing else about a call. */
#ifndef HT_OPERATION_H
#define HT_OPERATION_H

#include "tools/hangtrap/base/ranks.h"
#include "tools/hangtrap/model/model.h"

enum { HT_WORLD = 1 /* the group of all ranks */, HT_ANY = -1, HT_NOBODY = -2 };

/* An ACCESS is to the memory of a rank that need only be inside the library. */
enum ht_operation_kind { HT_OP_SEND, HT_OP_RECEIVE, HT_OP_COLLECTIVE, HT_OP_ACCESS, HT_OP_LOCK };

/* Whom a member of a collective cannot do without. */
enum ht_needs {
    HT_NEEDS_ALL,
    HT_NEEDS_ROOT,       /* and perhaps others, who pass the data on */
    HT_NEEDS_SOME,       /* at least one of those who have not begun it */
    HT_NEEDS_NEIGHBOURS, /* perhaps none of them */
};

/* When a send completes. */
enum ht_send_mode {
    HT_STANDARD,    /* as the library sees fit: a small one does not wait for its receive */
    HT_SYNCHRONOUS, /* not before its receive has begun */
    HT_BUFFERED,    /* whatever the receiver does */
};

/* Whether the other half of a send or receive has been started. */
enum ht_match {
    HT_SEEMS_UNMATCHED, /* nothing shows that it has, but there is no proof */
    HT_UNMATCHED,       /* the counts of both ranks prove that it has not */
    HT_MATCHED,         /* so it is complete, or will be as soon as the data has crossed */
    HT_MAYBE_MATCHED,   /* the counts are missing, or allow both */
};

struct ht_operation {
    enum ht_operation_kind kind;
    int peer; /* a rank or HT_ANY; a collective's root, or HT_NOBODY; a lock's holder */
    uint64_t group;
    int64_t bytes; /* -1 if unknown */
    bool required; /* its wait cannot end without it; else any one of several will do */
    bool request;  /* an earlier call started it */

    /* Sends and receives. */
    bool probe;     /* it waits for a message that no receive has taken */
    int tag;        /* HT_NOBODY if its API has none */
    uint32_t later; /* how many more the rank has started since, in its channel and direction */
    enum ht_send_mode mode;
    enum ht_match match;

    /* Collectives. */
    uint32_t number;
    enum ht_needs needs;

    /* Those that were queued on a GPU; `call` is then the wait for that GPU. Else both are NULL. */
    const struct ht_value *site;   /* where it was queued, if that is known */
    const struct ht_ranks *absent; /* who has yet to come to it */

    const char *name; /* of the call that started it */
    const struct ht_translator *api;
    const struct ht_value *call;   /* that call, or the wait that it is a request of */
    const struct ht_value *thread; /* the record that holds `call` */
};

struct ht_operations {
    struct ht_operation *items;
    size_t count, capacity;
};

/* How much of what a call waits for its operations tell. */
enum ht_coverage {
    HT_WHOLE,
    HT_PARTIAL, /* some of it is of a kind that has no operation */
    HT_CUT,     /* a limit of the shim left some out */
};

enum ht_stage { HT_RUNS, HT_INITIALIZES, HT_FINALIZES };

struct ht_graph;

/* All that is known about one API. */
struct ht_translator {
    const char *name;

    /* For an API whose calls only queue work: adds the waits for that to a graph's ranks. It then needs no
     * member below but `on_group`, `prefix` and `cycle_advice`. */
    void (*add_queued)(struct ht_graph *graph);

    const char *class; /* of its calls in the log */

    /* Appends the operations of a call. */
    enum ht_coverage (*translate)(struct ht_operations *operations, const struct ht_job *job,
                                  const struct ht_value *call, const struct ht_value *thread);

    /* Says whether a call starts or ends the API, for which all ranks meet. */
    enum ht_stage (*stage_of)(const struct ht_value *call);
    const char *initialize, *finalize; /* their usual names */

    /* "" for HT_WORLD, else such as " on a communicator of 4 ranks from MPI_Comm_split". */
    const char *(*on_group)(const struct ht_job *job, uint64_t group);

    /* The keys under which a process lists, by group, its last collectives and its counts of messages. */
    const char *collectives_key, *traffic_key;
    const char *prefix; /* which the names of those collectives lack */

    /* Says whether a process's shim is recent enough to count messages. */
    bool (*counts_traffic)(const struct ht_proc *process);

    /* Says whether a call returns even if what it asks for has not happened. */
    bool (*is_test)(const struct ht_value *call);

    /* Says whether a process has promised that no other thread makes a call while one is open. NULL for an
     * API whose waits prove nothing. */
    bool (*excludes_threads)(const struct ht_proc *process);

    /* Returns what to check if a call that gives the graph no edges keeps the other ranks waiting, or NULL.
     */
    const char *(*advice_for)(const struct ht_value *call);

    /* How to mend a cycle of operations of one kind; each may be NULL. */
    const char *cycle_advice[HT_OP_LOCK + 1];
};

static inline bool ht_is_message(const struct ht_operation *operation)
{
    return operation->kind == HT_OP_SEND || operation->kind == HT_OP_RECEIVE;
}

/* Says whether a receive would take what `sender` sends. */
bool ht_would_match(const struct ht_operation *receive, int sender, const struct ht_operation *send);

/* Says whether an operation may have to wait for something that another rank has yet to call. */
bool ht_may_block(const struct ht_operation *operation);

/* Says whether a send or receive is proved to be incomplete, and to stay so until its peer acts. */
bool ht_must_block(const struct ht_operation *operation);

/* Returns a group's members, of both sides if it has two; none if it is not defined. */
struct ht_members {
    int *items;
    size_t count, capacity;
    size_t first_side; /* how many belong to the first side */
};
struct ht_members ht_members_of(const struct ht_job *job, uint64_t group);

/* "MPI_Send to rank 1 (tag 7, 4 MiB)", "MPI_Wait for MPI_Irecv from any rank (any tag)", "MPI_Bcast #3" */
const char *ht_operation_text(const struct ht_job *job, const struct ht_operation *operation);

#endif
