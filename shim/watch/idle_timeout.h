/* HANGTRAP_TIMEOUT_IDLE: the stall of a job in which no process does anything. Watchdog thread. */
#ifndef HT_IDLE_TIMEOUT_H
#define HT_IDLE_TIMEOUT_H

#include <stdint.h>

void ht_idle_timeout_prepare(void);

/* Every tick, after ht_idle_watch. */
void ht_idle_timeout_judge(int64_t now);

#endif
