/* Whether the other processes of the node are alive, by the beats of their watchdogs. Any context unless
 * noted. */
#ifndef HT_STATE_NEIGHBOURS_H
#define HT_STATE_NEIGHBOURS_H

#include "shim/state/table.h"

#define HT_SUSPECT_MS 600 /* without a beat; a tick is at most 250 ms */

/* Says whether the node's chores are this process's. */
bool ht_is_leader(void);

/* Returns how many processes of the job run here, this one included. */
unsigned ht_neighbours_running(void);

/* Watchdog thread. Returns for how long an entry's beat has stood still, `elapsed` after the last look. */
uint32_t ht_neighbour_look(unsigned index, int64_t elapsed);

/* Says whether that has been so for seconds. */
bool ht_neighbour_is_silent(const struct ht_process *process);

/* Returns an entry's status as the log gives it. */
const char *ht_neighbour_status(const struct ht_process *process);

/* Watchdog thread, at its start. */
void ht_neighbours_reset(void);

#endif
