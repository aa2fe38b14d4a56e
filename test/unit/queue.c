/* Links: shim/log/queue.c shim/base/system.c common/text.c */
#include "shim/log/queue.h"
#include "test/unit/unit.h"

#include "shim/base/system.h"

#include <pthread.h>
#include <string.h>

#define PRODUCERS 4
#define EACH 3000

struct message {
    int producer, number;
    char filler[200];
};

static int last[PRODUCERS];
static unsigned delivered, finished;

static void check_order(const struct ht_entry *entry)
{
    struct message message;
    if (entry->length != sizeof message)
        abort();
    memcpy(&message, entry->bytes, sizeof message);
    if (message.number <= last[message.producer])
        abort();
    last[message.producer] = message.number;
    delivered++;
}

static void *produce(void *index)
{
    for (struct message message = {*(int *)index, 1, ""}; message.number <= EACH; message.number++)
        ht_queue_put(HT_TO_LOG, 0, (const char *)&message, sizeof message);
    HT_ADD(finished, 1);
    return NULL;
}

START_TEST(each_entry_arrives_once_and_in_order_or_is_counted_as_dropped)
{
    pthread_t threads[PRODUCERS];
    int indices[PRODUCERS];

    ht_queue_reset();
    for (int i = 0; i < PRODUCERS; i++) {
        indices[i] = i;
        pthread_create(&threads[i], NULL, produce, &indices[i]);
    }
    while (HT_LOAD(finished) < PRODUCERS) {
        uint32_t pass = ht_queue_begin_pass();
        ht_queue_drain(check_order);
        ht_queue_wait(pass, 10);
    }
    for (int i = 0; i < PRODUCERS; i++)
        pthread_join(threads[i], NULL);
    ht_queue_drain(check_order);
    ck_assert_uint_gt(delivered, 0);
    ck_assert_uint_eq(delivered + ht_queue_dropped(), (uintmax_t)PRODUCERS * EACH);
}
END_TEST

/* If each of these waited, the test would outlast its time limit. */
START_TEST(with_no_writer_nobody_waits_twice)
{
    struct message message = {0};

    ht_queue_reset();
    for (int i = 0; i < 100000; i++) {
        ht_queue_put(HT_TO_LOG, 0, (const char *)&message, sizeof message);
        ht_queue_flush(50);
    }
    ck_assert_uint_gt(ht_queue_dropped(), 99000);
}
END_TEST

UNIT_MAIN(each_entry_arrives_once_and_in_order_or_is_counted_as_dropped, with_no_writer_nobody_waits_twice)
