/* The start and end of the program's threads. Slow path. */
#ifndef HT_PROGRAM_THREADS_H
#define HT_PROGRAM_THREADS_H

#include <pthread.h>
#include <stdbool.h>

/* Constructor. With `alternate_stacks`, the calling thread and every later one gets one. */
void ht_program_threads_install(bool alternate_stacks);

/* Has the calling thread's slot and alternate stack given up when it ends. */
void ht_thread_adopt(void);

/* The next pthread_create after the shim's. */
int ht_real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                           void *argument);

#endif
