/* Logs the processes of the node that are dead, stopped or silent. Watchdog thread. */
#ifndef HT_WATCH_NEIGHBOURS_H
#define HT_WATCH_NEIGHBOURS_H

#include <stdint.h>

void ht_neighbours_prepare(void);

/* Once a tick. Takes over the node's chores if their owner has gone or frozen, and if they are this
 * process's, looks for deaths. */
void ht_neighbours_watch(int64_t now);

/* Logs each neighbour that has died unnoticed, now. */
void ht_neighbours_find_dead(void);

/* Logs each neighbour that cannot answer a round. */
void ht_neighbours_log_absent(const char *round);

#endif
