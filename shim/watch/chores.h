/* The writer thread's loop: the log, and between its passes the chores that may block on a file. */
#ifndef HT_WATCH_CHORES_H
#define HT_WATCH_CHORES_H

/* The body returns once ht_chores_stop is called. */
void ht_chores_prepare(void);
void ht_chores_run(void);
void ht_chores_stop(void);

#endif
