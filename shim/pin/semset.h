/* A counting semaphore that all of one user's jobs on a node share, made of a System V semaphore set. The
 * kernel keeps its waiters in order, and releases what a process held when that ends. Unlike a file in
 * /dev/shm it cannot be cut short or be private to a job. Any context but the hot path; errno may change.
 *
 * A set is never repaired. It is removed, which wakes its waiters and voids its holders' releases, and those
 * who need it join a new one. */
#ifndef HT_PIN_SEMSET_H
#define HT_PIN_SEMSET_H

#include <stdbool.h>
#include <stdint.h>

/* Joins or makes the set of that name that admits `slots` holders. Returns its id, or -1 and sets errno. */
int ht_semset_join(unsigned name, int slots);

/* Undoes one join, and removes the set if that was the last. */
void ht_semset_leave(int id);

/* Returns 0; EAGAIN if the time ran out; EINTR; or another error if the set is gone. */
int ht_semset_acquire(int id, int64_t milliseconds);

/* Any thread of the process that acquired it. */
void ht_semset_release(int id);

struct ht_semset_view {
    int id, grants; /* these change whenever anyone acquires it */
    bool full;
    int holder; /* the pid that acquired it last; 0 if that is of another PID namespace */
};
struct ht_semset_view ht_semset_look(int id);

/* A flag that all users of a set see. The second returns it, or -1 if the set is gone. */
void ht_semset_mark(int id);
int ht_semset_marked(int id);

/* Says whether some thread sleeps in ht_semset_acquire. */
bool ht_semset_has_waiter(int id);

/* Removes the set if it is still as in `view`, and full. Returns false if it is not. */
bool ht_semset_bypass(const struct ht_semset_view *view);

#endif
