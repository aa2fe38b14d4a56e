/* Keeps the libraries loaded whose functions the wrappers call, so that no later call needs the loader. Slow
 * path; errno is kept. */
#ifndef HT_KEEP_H
#define HT_KEEP_H

#include <stdbool.h>

/* Keeps the object that holds an address loaded for good, now or once the loader is free. */
void ht_keep(const void *address);

/* Does what ht_keep had to put off, if the loader is free now. Cheap if there is nothing. */
void ht_keep_catch_up(void);

/* Says whether this thread is inside dlclose. */
bool ht_is_unloading(void);

/* A library that is first called while it is being unloaded cannot be kept. Each API's hooks then get one of
 * these calls, and drop the functions that are gone. */

bool ht_is_gone(const void *function);

#endif
