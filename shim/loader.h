/* Keeps the shim from waiting for the loader's lock. A thread holds it while a library's constructor runs,
 * and that may be waiting for the very thread that makes a watched call. Slow path; errno may change. */
#ifndef HT_LOADER_H
#define HT_LOADER_H

#include <stdbool.h>

/* Says whether another thread has the lock and does not soon give it up. */
bool ht_loader_is_taken(void);

/* Runs an errand that needs the lock, or else returns false and leaves it to ht_loader_catch_up. `subject` is
 * not NULL, and tells errands apart. */
bool ht_loader_run(void (*errand)(const void *subject), const void *subject);

/* The same, but also leaves it if this thread has the lock, as in a constructor or destructor. */
void ht_loader_run_outside(void (*errand)(const void *subject), const void *subject);

/* Runs the errands that were left, if the lock is free. Cheap if there are none; keeps errno. dlclose runs
 * them too. */
void ht_loader_catch_up(void);

#endif
