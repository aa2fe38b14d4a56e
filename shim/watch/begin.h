/* Starts watching this process. */
#ifndef HT_WATCH_BEGIN_H
#define HT_WATCH_BEGIN_H

#include <stdbool.h>

/* Slow path. Joins the node table and starts the two threads, once. Returns false if calls are to be passed
 * through. */
bool ht_process_start(void);

/* For a process that crashes unwatched: the same without the threads. */
bool ht_process_start_late(void);

#endif
