/* A counting semaphore for all of one user's processes on a node, made of a System V set with SEM_UNDO, so
 * that the kernel gives back what a dead holder took. All its state is in the set. Slow path.
 *
 * The set has several lanes, each a whole semaphore, and names one as current. A stuck holder is left behind
 * by moving everyone to the next lane: nothing is ever reset, so its late release, or its death, puts its own
 * lane right and cannot let a second caller into the current one. */
#ifndef HT_SEMAPHORE_H
#define HT_SEMAPHORE_H

#include <stdbool.h>
#include <stdint.h>

/* Opens or creates the set of this user, `kind` and `slots`. Returns its id, or -1 and sets errno. */
int ht_semaphore_open(unsigned kind, int slots);

/* Any context. Undoes that, and removes the set if no other process has it open. */
void ht_semaphore_close(int id);

enum ht_take {
    HT_TAKE_DONE,
    HT_TAKE_BUSY, /* the time ran out, a signal came, or `lane` is not the current one */
    HT_TAKE_LOST, /* the set was removed or is unusable; errno says which */
};

/* Takes a turn in `lane`, waiting at most `milliseconds`. */
enum ht_take ht_semaphore_take(int id, unsigned lane, int64_t milliseconds);

/* Any thread of the process that took the turn. */
void ht_semaphore_give(int id, unsigned lane);

struct ht_semaphore_view {
    unsigned lane; /* the current one */
    int turns;     /* changes whenever anyone gets a turn */
    int holder;    /* the process that last took or gave a turn in the lane */
};
struct ht_semaphore_view ht_semaphore_look(int id);

/* Says whether anyone is asleep in `lane`. */
bool ht_semaphore_has_waiters(int id, unsigned lane);

/* Moves everyone on from the lane of `view`. Returns false if someone else has, or has had a turn since. */
bool ht_semaphore_leave_behind(int id, const struct ht_semaphore_view *view);

#endif
