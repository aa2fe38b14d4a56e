/* Joining and leaving the node table. */
#ifndef HT_NODE_TABLE_H
#define HT_NODE_TABLE_H

#include "shim/state/layout.h"

#include <stdbool.h>

/* The table and this process's entry, once it has joined. */
extern struct ht_node *ht_node;
extern struct ht_process *ht_process;

/* Slow path. Sets those. Where the shared table cannot be had, uses a private one and leaves the reason in
 * errno; returns false only if there is no memory for that. */
bool ht_table_join(void);

/* Any context. Marks this process as gone. The last one out removes the table, and gets true. */
bool ht_table_leave(void);

/* Any context. Says whether other processes see this table. */
bool ht_table_is_shared(void);

/* Watchdog thread. Goes on with a private table if the shared one has been overwritten. Returns its path,
 * once, if that or ht_table_repair has happened; else NULL. */
const char *ht_table_check(void);

/* Signal handler. The same if `address` is in the table, which then was cut short. Returns true if so. */
bool ht_table_repair(uintptr_t address);

/* In a forked child: leaves the parent's entry alone from now on. */
void ht_table_forget(void);

/* Any context. Returns how many entries of ht_node->processes may be read. */
unsigned ht_table_used(void);

#define HT_EACH_PROCESS(process)                                                                          \
    for (struct ht_process *process = ht_node->processes; process < ht_node->processes + ht_table_used(); \
         process++)

static inline bool ht_is_running(const struct ht_process *process)
{
    return __atomic_load_n(&process->status, __ATOMIC_ACQUIRE) == HT_STATUS_RUNNING;
}

/* Any context. Returns the index of this process's entry. */
unsigned ht_table_index(void);

/* Any context. The set of things said once for each node. Adding returns false if the key was there. */
bool ht_once_has(uint64_t key);
bool ht_once_add(uint64_t key);

enum ht_life { HT_LIFE_ALIVE, HT_LIFE_STOPPED, HT_LIFE_GONE, HT_LIFE_UNKNOWN };

/* Any context. Asks /proc about the process of an entry. */
enum ht_life ht_life_of(const struct ht_process *process);

/* Slow path. Replaces the launcher's idea of rank and size by the communication library's. */
void ht_process_set_rank(int rank, int size);

/* Any context. Returns a semaphore's name in logs. */
const char *ht_semaphore_name(enum ht_semaphore which);

/* Slow path. Counts a call for the report. */
void ht_count_exactly(unsigned id, bool failed);

/* Hot path. The same, but threads that race may lose a count. */
static inline void ht_count(unsigned id)
{
    struct ht_count *count = &ht_process->counts[id % HT_MAX_COUNTS];
    if (count->id == id)
        count->count++;
    else
        ht_count_exactly(id, false);
}

/* Slow path, if no other thread can have seen the table. Gives back its address space. */
void ht_table_unmap(void);

#endif
