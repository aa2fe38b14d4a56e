/* The queue between whoever has something to log and the writer thread. */
#ifndef HT_QUEUE_H
#define HT_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ht_destination { HT_TO_LOG, HT_TO_STDERR };

struct ht_entry {
    uint64_t key; /* if not 0, the entry is skipped where the node has logged this key */
    uint32_t length, destination;
    char bytes[];
};

/* Any context. Returns false if the entry was dropped. Waits for room only briefly, and not at all once the
 * writer is known to be stuck. */
bool ht_queue_put(enum ht_destination destination, uint64_t key, const char *bytes, size_t length);

/* Any context. Returns how many entries were dropped. */
unsigned ht_queue_dropped(void);

/* Any context. Wakes the writer. */
void ht_queue_ring(void);

/* Any context. Waits until the writer has made a whole pass. Returns at once if it is known to be stuck. */
void ht_queue_flush(int64_t milliseconds);

/* Makes the calling thread one of the shim's, which may wait longer for room. `make_room`, if not NULL, is
 * called instead of waiting: the writer cannot wait for itself. */
void ht_queue_adopt(void (*make_room)(void));

/* Writer thread. A pass runs from ht_queue_begin_pass to ht_queue_end_pass, which takes its result. */
uint32_t ht_queue_begin_pass(void);
void ht_queue_end_pass(uint32_t pass);

/* Writer thread. Sleeps until there is something new since `pass` began. */
void ht_queue_wait(uint32_t pass, int64_t milliseconds);

/* Writer thread. Takes all that is queued, and hands it over with standard error's share first. */
void ht_queue_drain(void (*deliver)(const struct ht_entry *entry));

/* At start, and in a forked child. */
void ht_queue_reset(void);

#endif
