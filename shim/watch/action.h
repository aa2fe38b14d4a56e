/* What follows a report: abort, core or stop. Watchdog thread unless noted. */
#ifndef HT_ACTION_H
#define HT_ACTION_H

#include <stdbool.h>

void ht_action_prepare(void);

/* Opens the last round, for every process of the job, unless another process has. */
void ht_action_decide(void);

/* If there is a new verdict, logs the last stacks and acts. Returns true after "stop", and false with no
 * verdict. */
bool ht_action_follow(void);

/* Brackets work that could block the watchdog while a stall is counting down, such as reading a stack whose
 * pages are on a file server that has gone. */
void ht_action_guard(bool on);

/* Writer thread. Ends the process if such work has taken far too long. Returns true if it must be called
 * again within a second. */
bool ht_action_backstop(void);

/* Any context. Says whether the job may have processes that are not in this node's table. */
bool ht_job_spans_hosts(void);

#endif
