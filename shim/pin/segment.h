/* The System V shared memory that holds the semaphores of all of one user's jobs on a node. Unlike a file in
 * /dev/shm it cannot be cut short or be private to a job. errno may change. */
#ifndef HT_NODE_SEGMENT_H
#define HT_NODE_SEGMENT_H

#include "shim/pin/semaphore.h"
#include "shim/state/layout.h"

/* They may be used once ht_segment_open has succeeded, and for ever after. */
extern struct ht_semaphore ht_semaphores[HT_GATE_COUNT];

/* Watchdog thread, once. Has the kernel give back this process's turns when the thread ends. */
void ht_segment_prepare(void);

/* Slow path. Joins or makes the segment, unless that is done. If it cannot, warns once and returns false. */
bool ht_segment_open(void);

/* Slow path. Moves to a new segment if a semaphore of this one is lost. Returns true if it did the work. */
bool ht_segment_renew(void);

/* Watchdog thread. Shuts the semaphores if their segment was removed, since newcomers would not find it. */
void ht_segment_check(void);

/* Any context. Says whether a holder's ids mean the same to this process. */
bool ht_segment_knows(const struct ht_semaphore_view *view);

/* Any context. Gives up its seat in the segment, and removes it if nobody else has one. */
void ht_segment_close(void);

/* In a forked child. */
void ht_segment_forget(void);

#endif
