/* Who holds the file locks and mutexes that threads sleep on. */
#ifndef HT_WAITS_LOCKS_H
#define HT_WAITS_LOCKS_H

#include "tools/hangtrap/waits/vertex.h"

/* A thread, with the snapshot that shows it. Both are NULL for none. */
struct ht_sleeper {
    const struct ht_snapshot *snapshot;
    const struct ht_value *thread;
};

/* Returns the id of the thread that holds the mutex that a thread waits for, or that it joins; or 0. */
int ht_awaited_tid(const struct ht_value *thread);

/* Returns that thread. A mutex in shared memory may be held in another rank of the host. */
struct ht_sleeper ht_awaited_thread(const struct ht_episode *episode, struct ht_sleeper waiter);

/* Follows mutexes and joins within a process, to the thread that waits for something else. */
struct ht_sleeper ht_end_of_waits(const struct ht_episode *episode, struct ht_sleeper waiter);

struct ht_holder {
    const struct ht_value *lock;        /* the one that is in the way, or NULL if none is known */
    const struct ht_snapshot *snapshot; /* of the job's process that holds it, or NULL for an outsider */
};

/* Returns the locks that the episode's processes hold, for ht_holder_of. */
const struct ht_map *ht_index_locks(const struct ht_episode *episode);

/* Returns who holds the file lock that a thread waits for. */
struct ht_holder ht_holder_of(const struct ht_map *index, struct ht_sleeper waiter);

/* Its operations have a `thread`, but no `call`. */
extern const struct ht_translator ht_lock_translator;

#endif
