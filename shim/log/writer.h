/* The thread that does all I/O in the log directory, so that nothing else can hang on it. */
#ifndef HT_WRITER_H
#define HT_WRITER_H

#include <stdbool.h>

/* Writes all that is queued or wanted. Also for a process that crashes without the thread. */
void ht_writer_pass(void);

/* Slow path, if the thread could not be started. Prints the queued messages and drops the records. */
void ht_writer_give_up(void);

/* Any context. Has the next pass write the node's state, which is `final` if no process is left. */
void ht_writer_want_state(bool final);

/* At start, and in a forked child, before anything is logged. */
void ht_writer_reset(void);

#endif
