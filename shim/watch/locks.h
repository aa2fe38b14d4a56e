/* File locks and mutexes, found without wrapping any call. Watchdog thread. */
#ifndef HT_LOCKS_H
#define HT_LOCKS_H

#include "shim/base/json.h"

/* For a thread that sleeps in flock or fcntl. Writes "lock": what it asks for, and the locks on that file. */
void ht_json_lock_wait(struct ht_text *json, int tid, bool by_fcntl, const uintptr_t *arguments);

/* For one that sleeps in futex. Writes "mutex" or "joins", if the word is a mutex's or a thread's. */
void ht_json_futex_wait(struct ht_text *json, const uintptr_t *arguments);

/* Writes "locks": the file locks that are held through the descriptors of a thread, if there are any. */
void ht_json_held_locks(struct ht_text *json, int tid);

#endif
