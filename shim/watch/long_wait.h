/* Keeps in the node table what a blocked process waits for and what it has counted, so that the heartbeat
 * carries it and `hangtrap run` can look for a deadlock without disturbing the job. */
#ifndef HT_WATCH_LONG_WAIT_H
#define HT_WATCH_LONG_WAIT_H

/* Watchdog thread, after each sample. */
void ht_long_wait_publish(void);

/* Watchdog thread, once a deadlock is proved. From then on, each such wait counts as a stall. */
void ht_long_waits_condemn(void);

#endif
