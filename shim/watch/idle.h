/* For how long the process has done nothing: no watched call completed, and no more than
 * a trickle of CPU time used. Watchdog thread; times are those of its clock. */
#ifndef HT_IDLE_H
#define HT_IDLE_H

#include "common/text.h"

void ht_idle_prepare(void);

/* Every tick, after the sample. */
void ht_idle_watch(int64_t now);

/* Adds a snapshot's `idle` and `longest_idle`. */
void ht_json_idle(struct ht_text *json);

#endif
