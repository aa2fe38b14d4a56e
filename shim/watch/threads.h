/* The shim's own threads. Slow path unless noted. */
#ifndef HT_THREADS_H
#define HT_THREADS_H

#include <stdbool.h>

/* Starts the watchdog and the writer, and waits until they are ready. Sets errno if it returns false. */
bool ht_threads_start(void);

/* Called by a thread of the program as it ends, so that the shim's do not outlive the last one. */
void ht_threads_note_departure(void);

/* In a forked child, which has the calling thread alone. */
void ht_threads_forget(void);

#endif
