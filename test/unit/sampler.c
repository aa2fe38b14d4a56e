/* What the sampler makes of made-up slots and CPU clocks.
 * Links: shim/watch/sampler.c shim/watch/polling.c shim/base/api.c common/text.c */
#include "shim/watch/sampler.h"

#include "shim/pin/register.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/abandoned.h"
#include "shim/watch/spinners.h"
#include "test/unit/unit.h"

enum { TICK = 100, TIMEOUT = 1000, PID = 10, THREADS = 300, FRAME = 0x1000 };
enum { RECEIVE = HT_FIRST_ID(0), TEST, SYNCHRONIZE, REGISTER, POLL = HT_FIRST_ID(1) };
#define MS INT64_C(1000000)

static int64_t keepalive_ms(void)
{
    return 1900;
}

static const struct ht_call_info calls[] = {
    {"receive", HT_CLASS_MPI, HT_MANNER_CALL},
    {"test", HT_CLASS_MPI, HT_MANNER_TEST},
    {"synchronize", HT_CLASS_SYNC, HT_MANNER_CALL},
    {"register", HT_CLASS_REGISTER, HT_MANNER_CALL},
};
static const struct ht_call_info polls[] = {{"poll", HT_CLASS_PROGRESS, HT_MANNER_POLL}};
static const struct ht_api plain = {"plain", calls, RECEIVE, .call_count = 4};
static const struct ht_api chatty = {"chatty", polls, POLL, .call_count = 1, .keepalive_ms = keepalive_ms};
HT_LIST_APIS(&plain, &chatty);

/* The process that the sampler sees. Thread n has the id PID + n, so thread 0 is the main one. */
struct ht_settings ht_settings = {.class_timeout = {TIMEOUT / 2, TIMEOUT, TIMEOUT, TIMEOUT, TIMEOUT}};
struct ht_identity ht_identity = {.pid = PID};
static struct ht_node node;
struct ht_node *ht_node = &node;

uint32_t ht_untimed_threads;

static struct ht_slot slots[THREADS];
static int64_t now, cpu_ns[THREADS], unwatched_cpu_ns;
static unsigned live_calls = 1 + HT_MAX_NESTED, released;

struct ht_slot *ht_slots(void)
{
    return slots;
}

int64_t ht_now_ms(void)
{
    return now;
}

int64_t ht_thread_cpu_ns(int tid)
{
    return 1 + cpu_ns[tid - PID];
}

int64_t ht_program_cpu_ns(void)
{
    int64_t sum = 1 + unwatched_cpu_ns;
    for (int i = 0; i < THREADS; i++)
        sum += cpu_ns[i];
    return sum;
}

bool ht_task_read(int pid, int tid, struct ht_task *task)
{
    *task = (struct ht_task){.state = 'R'};
    return pid == PID && tid;
}

unsigned ht_live_calls(struct ht_slot *slot, uintptr_t frame, unsigned depth, bool thorough)
{
    ck_assert(slot->anchor.frame == frame && !thorough);
    return live_calls < 1 + depth ? live_calls : 1 + depth;
}

void ht_register_abandon(struct ht_slot *slot, unsigned level)
{
    ck_assert(slot == slots && level == live_calls);
    released++;
}

static bool workers_are_idle;
static unsigned surveys;

void ht_spinners_prefault(void)
{
}

int64_t ht_spinners_cpu_ns(bool (*skip)(int tid), bool continued)
{
    ck_assert(skip(PID));
    surveys++;
    return !workers_are_idle ? -1 : continued ? TICK * MS : 0;
}

static void start(int threads)
{
    for (int i = 0; i < threads; i++)
        slots[i] = (struct ht_slot){.tid = PID + i, .next = i + 1 < threads ? &slots[i + 1] : NULL};
    ht_sampler_prepare(TICK);
}

static void enter(int thread, unsigned id)
{
    slots[thread].id = id;
    slots[thread].anchor.frame = FRAME;
}

/* Lets time pass; `each_tick`, if not NULL, is what the program does meanwhile. */
static void pass(int64_t milliseconds, void (*each_tick)(void))
{
    for (int64_t end = now + milliseconds; now < end; ht_sample(now += TICK))
        if (each_tick)
            each_tick();
}

static struct ht_overrun overrun;

static bool is_over(int thread)
{
    return ht_watch_overrun(ht_watch_of(PID + thread), &overrun);
}

static void repeat(unsigned id, unsigned times, int64_t each_ns)
{
    slots[0].id = id;
    slots[0].polls += times;
    cpu_ns[0] += times * each_ns;
}

static void spin_on_tests(void)
{
    repeat(TEST, 1000000, 100);
}

static void compute_between_tests(void)
{
    repeat(TEST, 100, MS);
}

static void spin_beside_work(void)
{
    spin_on_tests();
    unwatched_cpu_ns += TICK * MS;
}

static void spin_beside_housekeeping(void)
{
    spin_on_tests();
    unwatched_cpu_ns += MS;
}

static void complete_on_main(void)
{
    slots[0].done += HT_DONE_STEP;
}

static void complete_on_last(void)
{
    slots[THREADS - 1].done += HT_DONE_STEP;
}

static void hear_keepalives(void)
{
    repeat(POLL, 1000000, 100);
    slots[0].hits += now % 900 == 0;
}

static void hear_messages(void)
{
    repeat(POLL, 1000000, 100);
    slots[0].hits++;
}

START_TEST(a_call_is_over_once_it_outlasts_its_timeout_and_no_sooner)
{
    start(1);
    enter(0, RECEIVE);
    pass(TIMEOUT, NULL);
    ck_assert(!is_over(0));
    pass(TICK, NULL);
    ck_assert(is_over(0) && overrun.id == RECEIVE && !overrun.polling && !overrun.listener);
}
END_TEST

START_TEST(a_timeout_of_zero_is_never)
{
    start(1);
    ht_settings.class_timeout[HT_CLASS_SYNC] = 0;
    enter(0, SYNCHRONIZE);
    pass(100 * TIMEOUT, NULL);
    ck_assert(!is_over(0));
}
END_TEST

START_TEST(a_thread_that_is_always_found_in_a_new_call_is_working)
{
    start(1);
    enter(0, RECEIVE);
    pass(5 * TIMEOUT, complete_on_main);
    ck_assert(!is_over(0) && node.active_at == now);
}
END_TEST

START_TEST(a_nested_call_has_its_own_timeout)
{
    start(1);
    enter(0, RECEIVE);
    slots[0].nested[0].id = REGISTER;
    slots[0].depth = slots[0].nested_entries = 1;
    pass(TIMEOUT / 2 + TICK, NULL);
    ck_assert(is_over(0) && overrun.id == REGISTER);
}
END_TEST

START_TEST(waiting_for_the_semaphore_is_no_stall_and_counts_as_activity)
{
    start(1);
    enter(0, REGISTER);
    slots[0].queued = 1;
    pass(5 * TIMEOUT, NULL);
    ck_assert(!is_over(0) && node.active_at == now);
    slots[0].queued = 0;
    pass(TICK, NULL);
    ck_assert(!is_over(0));
    pass(TIMEOUT / 2, NULL);
    ck_assert(is_over(0));
}
END_TEST

START_TEST(a_loop_of_vain_tests_is_a_wait_unless_it_computes)
{
    start(1);
    pass(5 * TIMEOUT, compute_between_tests);
    ck_assert(!is_over(0));
    pass(2 * TIMEOUT, spin_on_tests);
    ck_assert(is_over(0) && overrun.polling && overrun.id == TEST);
}
END_TEST

START_TEST(work_in_another_thread_excuses_a_loop_but_housekeeping_does_not)
{
    start(1);
    pass(5 * TIMEOUT, spin_beside_work);
    ck_assert(!is_over(0));
    pass(2 * TIMEOUT, spin_beside_housekeeping);
    ck_assert(is_over(0));
}
END_TEST

START_TEST(idle_workers_that_spin_excuse_nothing_and_busy_ones_are_seldom_disturbed)
{
    start(1);
    ht_settings.class_timeout[HT_CLASS_MPI] = 8 * TIMEOUT;
    pass(TIMEOUT, spin_beside_work);
    ck_assert_uint_eq(surveys, 0);
    pass(20 * TIMEOUT, spin_beside_work);
    ck_assert(!is_over(0) && surveys <= 20);
    workers_are_idle = true;
    pass(7 * TIMEOUT, spin_beside_work);
    ck_assert(!is_over(0));
    pass(3 * TIMEOUT, spin_beside_work);
    ck_assert(is_over(0));
    workers_are_idle = false;
    pass(TICK, spin_beside_work);
    ck_assert(!is_over(0));
}
END_TEST

START_TEST(keepalives_are_no_progress_but_messages_are)
{
    start(1);
    pass(5 * TIMEOUT, hear_messages);
    ck_assert(!is_over(0));
    pass(5 * TIMEOUT, hear_keepalives);
    ck_assert(is_over(0));
}
END_TEST

START_TEST(a_second_thread_that_waits_for_peers_while_the_first_works_is_a_listener)
{
    start(3);
    enter(1, RECEIVE);
    enter(2, SYNCHRONIZE);
    pass(2 * TIMEOUT, complete_on_main);
    ck_assert(is_over(1) && overrun.listener);
    ck_assert(is_over(2) && !overrun.listener);
    pass(2 * TIMEOUT, NULL);
    ck_assert(is_over(1) && !overrun.listener);
}
END_TEST

START_TEST(work_counts_in_any_of_hundreds_of_threads)
{
    start(THREADS);
    pass(TIMEOUT, NULL);
    ck_assert(node.active_at < now);
    pass(TICK, complete_on_last);
    ck_assert(node.active_at == now);
}
END_TEST

START_TEST(a_thread_with_no_slot_may_be_working)
{
    start(1);
    enter(0, RECEIVE);
    ht_untimed_threads = 1;
    pass(2 * TIMEOUT, NULL);
    ck_assert(is_over(0) && node.active_at == now);
}
END_TEST

START_TEST(a_call_that_was_left_by_longjmp_is_forgotten_with_its_semaphore)
{
    start(1);
    enter(0, REGISTER);
    live_calls = 0;
    pass(2 * TIMEOUT, NULL);
    ck_assert(!is_over(0) && ht_is_idle(slots) && released == 1);
}
END_TEST

START_TEST(a_new_thread_does_not_inherit_the_wait_of_its_slot)
{
    start(2);
    enter(1, RECEIVE);
    pass(2 * TIMEOUT, NULL);
    slots[1].tid = PID + 2;
    pass(TICK, NULL);
    ck_assert(!ht_watch_of(PID + 1) && !is_over(2));
}
END_TEST

UNIT_MAIN(a_call_is_over_once_it_outlasts_its_timeout_and_no_sooner, a_timeout_of_zero_is_never,
          a_thread_that_is_always_found_in_a_new_call_is_working, a_nested_call_has_its_own_timeout,
          waiting_for_the_semaphore_is_no_stall_and_counts_as_activity,
          a_loop_of_vain_tests_is_a_wait_unless_it_computes,
          work_in_another_thread_excuses_a_loop_but_housekeeping_does_not,
          idle_workers_that_spin_excuse_nothing_and_busy_ones_are_seldom_disturbed,
          keepalives_are_no_progress_but_messages_are,
          a_second_thread_that_waits_for_peers_while_the_first_works_is_a_listener,
          work_counts_in_any_of_hundreds_of_threads, a_thread_with_no_slot_may_be_working,
          a_call_that_was_left_by_longjmp_is_forgotten_with_its_semaphore,
          a_new_thread_does_not_inherit_the_wait_of_its_slot)
