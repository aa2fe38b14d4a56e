/* The start and end of the program's threads. Slow path. */
#ifndef HT_PROGRAM_THREADS_H
#define HT_PROGRAM_THREADS_H

#include <stdbool.h>

/* Constructor. With `alternate_stacks`, the calling thread and every later one gets one. */
void ht_program_threads_install(bool alternate_stacks);

/* Has the calling thread's end noticed, and its alternate stack taken back. */
void ht_thread_adopt(void);

#endif
