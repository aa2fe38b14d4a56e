/* A fair counting semaphore in memory that processes share. It makes no system call unless someone waits.
 * Any context; errno may change.
 *
 * Each of its places is one word that names its holder, so whoever has the word knows whom it waits for, can
 * take the place from that holder alone, and makes the holder's late release do nothing. The low half is a
 * robust futex: the kernel vacates it when the thread that it names ends (see segment.c). */
#ifndef HT_SEMAPHORE_H
#define HT_SEMAPHORE_H

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>

/* Says whether a word whose low half is a robust futex names no thread. */
static inline bool ht_is_vacant(uint64_t word)
{
    return !(word & FUTEX_TID_MASK);
}

/* All zeros is a free semaphore. */
struct ht_semaphore_memory {
    uint32_t bell;
    uint16_t queue, has_urgent;
    uint64_t places[];
};

/* One process's access to it. */
struct ht_semaphore {
    struct ht_semaphore_memory *memory;
    unsigned slots;
    uint32_t pid, tid; /* the thread is one that lives as long as the process; 0 means no access */
    uint32_t edition;  /* changes when `memory` is replaced, which voids the turns taken in it */
};

struct ht_turn {
    uint32_t mark; /* never 0 */
    uint16_t place;
    uint8_t edition;
};

/* Takes a turn if there is one and nobody queues for it. */
bool ht_semaphore_try(const struct ht_semaphore *semaphore, struct ht_turn *turn);

enum ht_take {
    HT_TAKE_DONE,
    HT_TAKE_BUSY, /* the time ran out */
    HT_TAKE_LOST, /* it is shut, or damaged */
};

/* Queues for a turn; the times are monotonic. Whatever wakes a waiter sends it to the back, so from
 * `urgent_at_ms` on it asks to be called first. */
enum ht_take ht_semaphore_take(const struct ht_semaphore *semaphore, int64_t until_ms, int64_t urgent_at_ms,
                               struct ht_turn *turn);

/* Any thread of the process that took the turn. */
void ht_semaphore_give(const struct ht_semaphore *semaphore, struct ht_turn turn);

/* Calls on the queue if a process that should have done so, or should have answered, was killed or stopped.
 */
void ht_semaphore_tend(const struct ht_semaphore *semaphore);

struct ht_semaphore_view {
    uint64_t digest;   /* changes whenever anyone takes or gives a turn */
    uint64_t first;    /* the first place, as it was */
    uint32_t pid, tid; /* of its holder; 0 if nobody is kept waiting */
};
struct ht_semaphore_view ht_semaphore_look(const struct ht_semaphore *semaphore);

/* Takes the place from the holder of `view`. Returns false if that turn is over. */
bool ht_semaphore_leave_behind(const struct ht_semaphore *semaphore, const struct ht_semaphore_view *view);

/* Sends away all who wait or come, in every process. */
void ht_semaphore_shut(const struct ht_semaphore *semaphore);
bool ht_semaphore_is_lost(const struct ht_semaphore *semaphore);

#endif
