/* The node's state file. */
#ifndef HT_STATE_H
#define HT_STATE_H

#include <stdbool.h>

/* Writer thread. Replaces the file; `final` if no process is left. */
void ht_state_write(bool final);

/* Writer thread of the node's leader. Does so if a heartbeat has passed, or processes or rounds have come or
 * gone. */
void ht_state_update(void);

#endif
