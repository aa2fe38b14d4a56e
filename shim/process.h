/* This process's settings, identity and place in the node table. The variables are valid in any context once
 * ht_slot_acquire has returned a slot; the functions say where they may be called. */
#ifndef HT_PROCESS_H
#define HT_PROCESS_H

#include "common/launcher.h"
#include "common/table.h"

#pragma GCC visibility push(hidden)

struct ht_identity {
    int pid;
    bool late;               /* it logs only because it crashed */
    struct ht_launch launch; /* `job` is the run's name even with no launcher */
    char host[72];
    char program[64];
    char start_directory[HT_PATH_MAX];
    int argc;
    char **argv;
};

extern struct ht_settings ht_settings;
extern struct ht_identity ht_identity;
extern struct ht_node *ht_node;
extern struct ht_process *ht_process;

/* Any context, at any time. Says whether HANGTRAP_DISABLE is on. */
bool ht_disabled(void);

/* Any context, at any time. Reads one setting that is on or off, without loading the others. */
bool ht_early_switch(const char *name, bool fallback);

/* Constructor, or before it. Notes the pid and the working directory. */
void ht_identity_begin(void);

/* Slow path. Joins the node table and starts the two threads, once. Returns false if calls are to be passed
 * through. */
bool ht_process_start(void);

/* Slow path. Does what a busy loader has put off, if it is free now. Cheap if there is nothing; keeps errno.
 */
void ht_process_catch_up(void);

/* Any context. Says whether the threads run in the calling process, which a vfork child is not. */
bool ht_process_is_watched(void);

/* For a process that crashes unwatched: the same without the threads. */
bool ht_process_start_late(void);

/* In a forked child, which starts afresh at its own first watched call but belongs to the same run. */
void ht_process_forget(void);

/* Slow path. Replaces the launcher's idea of rank and size by MPI_COMM_WORLD's. */
void ht_process_set_rank(int rank, int size);

/* Any context. Logs the end of the process, with an exit code or a signal, waits a bounded time for the
 * writer, and leaves the node table. Only the first call does anything. */
void ht_process_end(int code, int signal);

/* Any context. The two halves of that: the first does not wait. */
void ht_process_log_end(int code, int signal);
void ht_process_leave(void);

/* Any context. Claims the right to decide how the process ends, while its evidence is written. Returns false
 * if another thread has. */
bool ht_process_doom(void);

/* Any context. If another thread has that right, waits a bounded time for it to end the process. */
void ht_process_await_doom(void);

/* Hot path. Counts a call for the report. Threads that race may lose a count, so classes whose counts are
 * promised to be exact use ht_count_exactly. */
static inline void ht_count(unsigned id)
{
    ht_process->calls[id].count++;
}

static inline void ht_count_exactly(unsigned id, bool failed)
{
    __atomic_fetch_add(&ht_process->calls[id].count, 1, __ATOMIC_RELAXED);
    if (failed)
        __atomic_fetch_add(&ht_process->calls[id].failed, 1, __ATOMIC_RELAXED);
}

#pragma GCC visibility pop
#endif
