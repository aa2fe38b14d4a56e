/* Turns overruns into reports, recoveries and, in the end, the verdict. Watchdog thread. */
#ifndef HT_STALLS_H
#define HT_STALLS_H

#include <stdbool.h>
#include <stdint.h>

void ht_stalls_prepare(void);

/* After each sample. */
void ht_stalls_judge(int64_t now);

/* Says whether a stall of this process is counting down to the action. */
bool ht_stalls_are_condemning(void);

/* After the action "stop": the stalls that caused it do not cause it again. */
void ht_stalls_forgive(void);

#endif
