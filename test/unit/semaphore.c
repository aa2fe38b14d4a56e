/* Links: shim/pin/semaphore.c shim/base/system.c common/text.c */
#include "shim/pin/semaphore.h"
#include "test/unit/unit.h"

#include "shim/base/system.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#define THREADS 6
#define TURNS 3000
#define NEVER_MS 100000 /* no test has a watchdog, so a lost call would take this long */

static uint64_t memory[8];
static unsigned slots = 1, inside, most, failed;

static struct ht_semaphore as_process(uint32_t pid)
{
    return (struct ht_semaphore){(struct ht_semaphore_memory *)memory, slots, pid, pid + 1, 0};
}

static void *take_turns(void *pid)
{
    struct ht_semaphore own = as_process(*(uint32_t *)pid);
    struct ht_turn turn;

    for (int i = 0; i < TURNS; i++) {
        if (!ht_semaphore_try(&own, &turn) &&
            ht_semaphore_take(&own, ht_now_ms() + NEVER_MS, INT64_MAX, &turn) != HT_TAKE_DONE)
            HT_ADD(failed, 1);
        for (unsigned now = HT_ADD(inside, 1), seen; (seen = HT_LOAD(most)) < now;)
            (void)HT_CAS(most, seen, now);
        if (i % 3 == 0)
            sched_yield();
        HT_ADD(inside, -1U);
        ht_semaphore_give(&own, turn);
    }
    return NULL;
}

START_TEST(a_crowd_never_exceeds_the_slots_and_nobody_sleeps_through_a_call)
{
    pthread_t threads[THREADS];
    uint32_t pids[THREADS];

    for (slots = 1; slots <= 3; slots++) {
        for (uint32_t i = 0; i < THREADS; i++) {
            pids[i] = 10 + i / 2 * 10;
            pthread_create(&threads[i], NULL, take_turns, &pids[i]);
        }
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        ck_assert(failed == 0 && most >= 1 && most <= slots);
    }
}
END_TEST

START_TEST(only_the_holder_that_was_seen_is_left_behind_and_its_late_release_does_nothing)
{
    struct ht_semaphore holder = as_process(10), waiter = as_process(20);
    struct ht_turn held, taken;

    ck_assert(ht_semaphore_try(&holder, &held));
    ck_assert_uint_eq(ht_semaphore_look(&waiter).tid, 0);
    ck_assert_int_eq(ht_semaphore_take(&waiter, ht_now_ms() + 1, INT64_MAX, &taken), HT_TAKE_BUSY);
    struct ht_semaphore_view stale = ht_semaphore_look(&waiter);
    ck_assert(stale.pid == 10 && stale.tid == 11);

    ht_semaphore_give(&holder, held);
    ck_assert(ht_semaphore_try(&holder, &held));
    struct ht_semaphore_view fresh = ht_semaphore_look(&waiter);
    ck_assert(fresh.digest != stale.digest && !ht_semaphore_leave_behind(&waiter, &stale));

    ck_assert(ht_semaphore_leave_behind(&waiter, &fresh) && ht_semaphore_try(&waiter, &taken));
    ht_semaphore_give(&holder, held);
    ck_assert(!ht_semaphore_try(&holder, &held));
}
END_TEST

START_TEST(a_turn_in_memory_that_was_replaced_does_not_end_its_twin)
{
    struct ht_semaphore own = as_process(10);
    struct ht_turn old, twin;

    ck_assert(ht_semaphore_try(&own, &old));
    memset(memory, 0, sizeof memory);
    own.edition++;
    ck_assert(ht_semaphore_try(&own, &twin) && twin.mark == old.mark);
    ht_semaphore_give(&own, old);
    ck_assert(!ht_semaphore_try(&own, &old));
}
END_TEST

static void *wait_in_line(void *result)
{
    struct ht_semaphore own = as_process(20);
    struct ht_turn turn;

    *(enum ht_take *)result = ht_semaphore_take(&own, ht_now_ms() + NEVER_MS, INT64_MAX, &turn);
    return NULL;
}

/* Returns what a waiter gets once `event` has befallen the semaphore that it waits for. */
static enum ht_take after(void (*event)(const struct ht_semaphore *holder, struct ht_turn held))
{
    struct ht_semaphore holder = as_process(10);
    struct ht_turn held;
    enum ht_take result = HT_TAKE_BUSY;
    pthread_t waiter;

    ck_assert(ht_semaphore_try(&holder, &held));
    pthread_create(&waiter, NULL, wait_in_line, &result);
    while (!ht_semaphore_look(&holder).tid)
        ht_sleep_ms(1);
    ht_sleep_ms(20);
    event(&holder, held);
    pthread_join(waiter, NULL);
    return result;
}

static void die(const struct ht_semaphore *holder, struct ht_turn held)
{
    HT_STORE(holder->memory->places[held.place], (uint64_t)held.mark << 32 | FUTEX_OWNER_DIED);
    ck_assert(!ht_semaphore_try(holder, &held)); /* a newcomer does not pass the queue */
    ht_semaphore_tend(holder);
}

static void shut(const struct ht_semaphore *holder, struct ht_turn held)
{
    (void)held;
    ht_semaphore_shut(holder);
}

START_TEST(a_dead_holders_place_goes_to_the_queue)
{
    ck_assert_int_eq(after(die), HT_TAKE_DONE);
}
END_TEST

START_TEST(shutting_sends_the_queue_away)
{
    ck_assert_int_eq(after(shut), HT_TAKE_LOST);
}
END_TEST

UNIT_MAIN(a_crowd_never_exceeds_the_slots_and_nobody_sleeps_through_a_call,
          only_the_holder_that_was_seen_is_left_behind_and_its_late_release_does_nothing,
          a_turn_in_memory_that_was_replaced_does_not_end_its_twin, a_dead_holders_place_goes_to_the_queue,
          shutting_sends_the_queue_away)
