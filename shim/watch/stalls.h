/* Turns overruns into reports, recoveries and, in the end, the verdict. Watchdog thread. */
#ifndef HT_STALLS_H
#define HT_STALLS_H

#include <stdbool.h>
#include <stdint.h>

void ht_stalls_prepare(void);

/* After each sample. */
void ht_stalls_judge(int64_t now);

/* Before a process logs its end: a stall in a wait for peers that has returned since the last tick is over.
 */
void ht_stalls_settle(int64_t now);

/* Says whether a stall of this process is counting down to the action. */
bool ht_stalls_are_condemning(void);

/* After the action "stop": the stalls that caused it do not cause it again. */
void ht_stalls_forgive(void);

/* For a thread that is about to end the process or its communication. If it has long polled in vain, that is
 * the program's own timeout: logs a stall, which lasts until the thread achieves something, and returns true.
 */
bool ht_stalls_give_up(int tid, int64_t now);

#endif
