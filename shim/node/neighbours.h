/* What this process sees of the others in the node table. Watchdog thread unless noted. */
#ifndef HT_NEIGHBOURS_H
#define HT_NEIGHBOURS_H

#include "common/table.h"
#include "shim/json.h"

/* Once a tick. Takes over the node's chores if their owner has gone or frozen, and if they are this
 * process's, looks for deaths. */
void ht_neighbours_watch(int64_t now);

/* Any context. Says whether the node's chores are this process's. */
bool ht_is_leader(void);

/* Logs each neighbour that has died unnoticed, now. */
void ht_neighbours_find_dead(void);

/* Logs each neighbour that cannot answer a round. */
void ht_neighbours_log_absent(const char *round);

/* Any context. Returns how many processes of the job run here, this one included. */
unsigned ht_neighbours_running(void);

/* Any context. Writes the members that describe an entry, as in a state line. */
void ht_json_process(struct ht_text *json, const struct ht_process *process);

/* Any context. Writes an entry's counts of calls and of turns at the semaphores. */
void ht_json_totals(struct ht_text *json, const struct ht_process *process);

void ht_neighbours_prepare(void);

#endif
