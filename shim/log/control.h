/* How hosts, and the hangtrap command, talk to each other: three small files in the log directory. */
#ifndef HT_CONTROL_H
#define HT_CONTROL_H

#include "shim/state/layout.h"

/* Any context. Returns how often the files are read once there has been a request. */
int64_t ht_control_interval(void);

/* Any context. Returns the time until they are read again, which is longer in a job that has had none. */
int64_t ht_control_pause(void);

/* Any context. Returns how late, at most, news of another host's work arrives. */
int64_t ht_control_lag(void);

/* Watchdog thread. Has the writer tell the other hosts of a round that this process opened. */
void ht_control_announce(uint32_t round);

/* Writer thread. Does that. */
void ht_control_send(void);

/* Writer thread of the node's leader. Reads the files, opens the rounds that they ask for, and tells the
 * other hosts if this one is still working. */
void ht_control_poll(void);

#endif
