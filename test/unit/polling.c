/* Links: shim/watch/polling.c */
#include "shim/watch/polling.h"
#include "test/unit/unit.h"

/* Judges 100 ticks of 100 ms, in one of every `inside_every` of which the thread is found in the poll. */
static bool is_idle(uint32_t polls, int64_t cpu_ms, int inside_every, bool yielded)
{
    struct ht_streak streak = {0};
    for (int tick = 0; tick < 100; tick++)
        ht_streak_vote(&streak, &(struct ht_poll_sample){polls, 100, cpu_ms * 1000000,
                                                         tick % inside_every == 0, yielded});
    return ht_streak_is_idle(&streak);
}

START_TEST(a_thread_that_only_polls_is_idle_at_any_rate)
{
    ck_assert(is_idle(10000000, 100, 1000, false));
    ck_assert(is_idle(50000, 100, 2, false));
    ck_assert(is_idle(100, 2, 1000, true));
    ck_assert(is_idle(1, 0, 1000, true));
}
END_TEST

START_TEST(a_thread_that_computes_between_polls_is_not)
{
    ck_assert(!is_idle(100, 100, 1000, false));
    ck_assert(!is_idle(10000, 100, 10, false));
    ck_assert(!is_idle(25, 25, 1, true)); /* it yields inside each test, and is always found there */
}
END_TEST

/* Counts the hits taken for progress, of those at `offset` and at 0 in each `period`, over ten minutes. */
static int progress_among(int64_t period, int64_t offset, int64_t timeout)
{
    struct ht_hits hits = {0};
    int count = 0;
    for (int64_t now = 0; now < 600000; now += 250)
        if (now % period < 500 || (now + period - offset) % period < 500)
            count += ht_hits_are_progress(&hits, now, 250, timeout, 20000);
    return count;
}

START_TEST(keep_alives_are_not_progress_but_slow_traffic_is)
{
    ck_assert_int_eq(progress_among(20000, 7000, 60000), 0);
    ck_assert_int_gt(progress_among(5000, 0, 60000), 200);
    ck_assert_int_eq(progress_among(20000, 0, 2000), 60);
}
END_TEST

UNIT_MAIN(a_thread_that_only_polls_is_idle_at_any_rate, a_thread_that_computes_between_polls_is_not,
          keep_alives_are_not_progress_but_slow_traffic_is)
