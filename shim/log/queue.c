#include "shim/log/queue.h"

#include "common/logformat.h"
#include "shim/base/system.h"

#include <string.h>

#define CAPACITY (HT_RECORD_MAX + 1024)
#define PROGRAM_WAIT_MS 20
#define SHIM_WAIT_MS 500

static struct batch {
    size_t length;
    char bytes[CAPACITY] __attribute__((aligned(8)));
} batches[2];

static struct {
    uint32_t lock, filling;
    uint32_t bell, passed;     /* the bell as it stood when the last finished pass began */
    uint32_t drains, stuck_at; /* the writer is stuck while stuck_at is drains + 1 */
    uint32_t dropped;
} queue;

static __thread bool adopted;
static __thread void (*own_drain)(void);

void ht_queue_reset(void)
{
    memset(&queue, 0, sizeof queue);
    batches[0].length = batches[1].length = 0;
    ht_prefault(batches, sizeof batches);
}

void ht_queue_adopt(void (*make_room)(void))
{
    adopted = true;
    own_drain = make_room;
}

/* Bounded, because a signal handler may have interrupted the holder. */
static bool lock(void)
{
    for (int tries = 0; !HT_CAS(queue.lock, 0, 1); tries++) {
        if (tries > 1200)
            return false;
        if (tries > 1000)
            ht_sleep_ms(1);
    }
    return true;
}

static size_t footprint(size_t length)
{
    return (sizeof(struct ht_entry) + length + 7) & ~(size_t)7;
}

static bool append(const struct ht_entry *head, const char *bytes)
{
    if (!lock())
        return false;
    struct batch *batch = &batches[queue.filling];
    bool fits = batch->length + footprint(head->length) <= CAPACITY;
    if (fits) {
        memcpy(batch->bytes + batch->length, head, sizeof *head);
        memcpy(batch->bytes + batch->length + sizeof *head, bytes, head->length);
        batch->length += footprint(head->length);
    }
    HT_STORE(queue.lock, 0);
    return fits;
}

static bool is_stuck(void)
{
    return HT_LOAD(queue.stuck_at) == HT_LOAD(queue.drains) + 1;
}

static bool wait_for_room(uint32_t drains)
{
    if (own_drain) {
        own_drain();
        return HT_LOAD(queue.drains) != drains;
    }
    if (is_stuck())
        return false;
    if (ht_await(&queue.drains, drains + 1, adopted ? SHIM_WAIT_MS : PROGRAM_WAIT_MS))
        return true;
    HT_STORE(queue.stuck_at, drains + 1);
    return false;
}

bool ht_queue_put(enum ht_destination destination, uint64_t key, const char *bytes, size_t length)
{
    struct ht_entry head = {key, (uint32_t)length, destination};

    for (int tries = 0; tries < 4 && length <= HT_RECORD_MAX; tries++) {
        uint32_t drains = HT_LOAD(queue.drains);
        if (append(&head, bytes)) {
            ht_queue_ring();
            return true;
        }
        if (!wait_for_room(drains))
            break;
    }
    HT_ADD(queue.dropped, 1);
    return false;
}

unsigned ht_queue_dropped(void)
{
    return HT_LOAD(queue.dropped);
}

void ht_queue_ring(void)
{
    ht_futex_ring(&queue.bell);
}

void ht_queue_flush(int64_t milliseconds)
{
    static uint32_t gave_up_at; /* like stuck_at, but after a wait long enough to mean it */
    uint32_t drains = HT_LOAD(queue.drains);

    if (HT_LOAD(gave_up_at) == drains + 1)
        return;
    uint32_t bell = HT_ADD(queue.bell, 1);
    ht_futex_wake(&queue.bell);
    if (!ht_await(&queue.passed, bell, milliseconds))
        HT_STORE(gave_up_at, HT_LOAD(queue.drains) + 1);
}

uint32_t ht_queue_begin_pass(void)
{
    return HT_LOAD(queue.bell);
}

void ht_queue_end_pass(uint32_t pass)
{
    if (HT_SWAP(queue.passed, pass) != pass)
        ht_futex_wake(&queue.passed);
}

void ht_queue_wait(uint32_t pass, int64_t milliseconds)
{
    ht_futex_wait(&queue.bell, pass, milliseconds);
}

static void deliver_to(const struct batch *batch, enum ht_destination destination,
                       void (*deliver)(const struct ht_entry *entry))
{
    for (size_t at = 0; at < batch->length;) {
        const struct ht_entry *entry = (const struct ht_entry *)(batch->bytes + at);
        if (entry->destination == destination)
            deliver(entry);
        at += footprint(entry->length);
    }
}

void ht_queue_drain(void (*deliver)(const struct ht_entry *entry))
{
    static __thread bool draining; /* a failure to deliver is logged, from inside `deliver` */

    if (draining || !lock())
        return;
    struct batch *batch = &batches[queue.filling];
    size_t length = batch->length;
    queue.filling ^= length > 0;
    HT_STORE(queue.lock, 0);
    if (length == 0)
        return;
    ht_futex_ring(&queue.drains);
    draining = true;
    deliver_to(batch, HT_TO_STDERR, deliver);
    deliver_to(batch, HT_TO_LOG, deliver);
    draining = false;
    batch->length = 0;
}
