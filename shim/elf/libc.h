/* libc's own versions of the functions that the shim both replaces and calls. */
#ifndef HT_ELF_LIBC_H
#define HT_ELF_LIBC_H

#include <pthread.h>
#include <signal.h>

/* Any context. */
int ht_real_sigaction(int signal, const struct sigaction *action, struct sigaction *former);

/* Slow path. */
int ht_real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                           void *argument);

#endif
