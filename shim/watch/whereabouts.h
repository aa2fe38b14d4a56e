/* Keeps in the node table where this process is, for the state file and in case it is killed. */
#ifndef HT_WATCH_WHEREABOUTS_H
#define HT_WATCH_WHEREABOUTS_H

/* Watchdog thread, after each sample. */
void ht_whereabouts_publish(void);

#endif
