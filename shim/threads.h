/* The shim's two threads, and the start and end of the program's. Slow path unless noted. */
#ifndef HT_THREADS_H
#define HT_THREADS_H

#include <stdbool.h>

/* Constructor. With `alternate_stacks`, the calling thread and every later one gets one. */
void ht_threads_install(bool alternate_stacks);

/* Starts the watchdog and the writer, and waits until they are ready. Sets errno if it returns false. */
bool ht_threads_start(void);

/* Any context. */
bool ht_thread_is_ours(int tid);
int ht_writer_tid(void);

/* Has ht_slot_release called when the calling thread ends. */
void ht_thread_adopt(void);

/* In a forked child, which has the calling thread alone. */
void ht_threads_forget(void);

#endif
