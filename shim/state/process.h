/* This process's settings, identity and phase. The variables are valid in any context once
 * ht_slot_acquire has returned a slot; the functions say where they may be called. */
#ifndef HT_PROCESS_H
#define HT_PROCESS_H

#include "common/launcher.h"

#pragma GCC visibility push(hidden)

struct ht_identity {
    int pid;
    bool forked;             /* it descends from a watched process of its rank */
    bool late;               /* it logs only because it crashed */
    struct ht_launch launch; /* `job` is the run's name even with no launcher */
    char host[72];
    char program[64];
};

extern struct ht_settings ht_settings;
extern struct ht_identity ht_identity;

enum { HT_PHASE_UNSTARTED, HT_PHASE_STARTING, HT_PHASE_WATCHED, HT_PHASE_PASSIVE };
extern uint32_t ht_phase;

/* The ids of the shim's threads, or 0. */
enum { HT_THREAD_WRITER, HT_THREAD_WATCHDOG, HT_THREAD_EXIT, HT_OWN_THREADS };
extern int ht_own_tids[HT_OWN_THREADS];
bool ht_thread_is_ours(int tid);

/* Any context. Calls `visit` for each of the program's threads, until it returns false. Returns true if it
 * got through them all, which without /proc it does not. */
bool ht_each_thread(bool (*visit)(int tid, void *context), void *context);

/* Any context. Returns a thread's letter of proc(5), which is X if it has ended. */
char ht_thread_state(int tid);

/* Any context. Returns the CPU time of all the program's threads. */
int64_t ht_program_cpu_ns(void);

/* Slow path. Loads the settings and fills in the identity, once. */
void ht_identify(void);

/* Constructor, or before it. Notes the pid and the working directory. */
void ht_identity_begin(void);

/* Any context. Says whether the threads run in the calling process, which a vfork child is not. */
bool ht_process_is_watched(void);

/* In a forked child, which starts afresh at its own first watched call but belongs to the same run. */
void ht_process_forget(void);

/* Any context. Claims the right to decide how the process ends, while its evidence is written. Returns false
 * if another thread has. */
bool ht_process_claim_end(void);

/* Any context. If another thread has that right, waits a bounded time for it to end the process. */
void ht_process_await_end(void);

#pragma GCC visibility pop

#endif
