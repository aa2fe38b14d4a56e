/* SIGTERM and SIGINT: record where each thread is, then act as they would have. */
#ifndef HT_TERMINATION_H
#define HT_TERMINATION_H

/* Slow path, at the first watched call. */
void ht_termination_install(void);

/* In a forked child, which has no watchdog to do what follows. */
void ht_termination_forget(void);

/* Watchdog thread, each tick. The kernel may give the signal to a thread that is stuck in a driver. Its
 * default action would have ended that wait, but a handler does not run until the wait is over; so this does
 * its work. */
void ht_termination_watch(void);

#endif
