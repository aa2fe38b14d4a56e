#include "shim/watch/watchdog.h"

#include "shim/base/system.h"
#include "shim/log/console.h"
#include "shim/log/log.h"
#include "shim/pin/semaphore.h"
#include "shim/stack/unwind.h"
#include "shim/state/neighbours.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"
#include "shim/watch/action.h"
#include "shim/watch/children.h"
#include "shim/watch/idle.h"
#include "shim/watch/idle_timeout.h"
#include "shim/watch/long_wait.h"
#include "shim/watch/neighbours.h"
#include "shim/watch/sampler.h"
#include "shim/watch/snapshot.h"
#include "shim/watch/stalls.h"
#include "shim/watch/whereabouts.h"

#include <string.h>

#define LONGEST_TICK_MS 250
#define SHORTEST_TICK_MS 20
#define LATE_MS 1000 /* a tick later than this was suspended, not just kept from a core */
#define INTERVAL_MS 120
#define REQUEST_MS 2000

static struct watchdog {
    int64_t tick, clock, sampled_at; /* `clock` leaves out suspensions; sampled_at is monotonic */
    uint32_t answered;
    struct ht_ration rounds;
    bool stopping;
    int gave_up; /* the last thread that did */

    uint32_t request_taken, requests_posted, requests_done;
    void (*work)(void *context);
    void *context;
} dog;

void ht_watchdog_prepare(void)
{
    int64_t timeout = ht_shortest_timeout(&ht_settings), tick = ht_semaphore_patience_ms() / 4;

    if (timeout && timeout / 20 < tick)
        tick = timeout / 20;

    tick = tick > LONGEST_TICK_MS ? LONGEST_TICK_MS : tick < SHORTEST_TICK_MS ? SHORTEST_TICK_MS : tick;
    dog = (struct watchdog){.tick = tick, .sampled_at = ht_now_ms(), .answered = ht_process->answered};
    ht_process->watchdog_tid = ht_gettid();
    ht_sampler_prepare(tick);
    ht_stalls_prepare();
    ht_idle_prepare();
    ht_idle_timeout_prepare();
    ht_action_prepare();
    ht_neighbours_prepare();
    ht_unwind_prepare();
    ht_snapshot_rehearse();
}

void ht_watchdog_stop(void)
{
    HT_STORE(dog.stopping, true);
    ht_futex_ring(&ht_process->bell);
}

bool ht_watchdog_delegate(void (*work)(void *context), void *context)
{
    int64_t deadline = ht_now_ms() + REQUEST_MS;

    while (!HT_CAS(dog.request_taken, 0, 1)) {
        if (ht_now_ms() >= deadline)
            return false;
        ht_sleep_ms(2);
    }
    dog.work = work;
    dog.context = context;
    uint32_t number = HT_ADD(dog.requests_posted, 1);
    ht_futex_ring(&ht_process->bell);
    return ht_await(&dog.requests_done, number, deadline - ht_now_ms());
}

static void sample(void)
{
    int64_t moment = ht_now_ms(), elapsed = moment - dog.sampled_at;

    dog.sampled_at = moment;
    dog.clock += elapsed > dog.tick + LATE_MS ? dog.tick : elapsed;
    HT_ADD(ht_process->beat, 1);
    ht_sample(dog.clock);
    ht_whereabouts_publish();
    ht_long_wait_publish();
}

static void run_request(void)
{
    if (HT_LOAD(dog.requests_posted) == dog.requests_done)
        return;
    sample();
    ht_stalls_settle(dog.clock);
    dog.work(dog.context);
    ht_futex_ring(&dog.requests_done);
    HT_STORE(dog.request_taken, 0);
}

static bool has_unsampled_thread(void)
{
    HT_EACH_WATCH (watch)
        if (HT_LOAD(watch->slot->tid) > 0 && watch->tid != HT_LOAD(watch->slot->tid))
            return true;
    return false;
}

/* Answers each round once, in order: a dump's requester waits for its own. */
static void answer_rounds(void)
{
    uint32_t newest = HT_LOAD(ht_node->rounds);
    struct ht_round round;

    if (newest - dog.answered > HT_COUNT(ht_node->round))
        dog.answered = newest - 1;
    if (dog.answered == newest)
        return;
    if (!ht_round_read(dog.answered + 1, &round)) {
        dog.answered += dog.answered + 1 != newest; /* the newest may be on its way */
        return;
    }
    dog.answered++;
    if (round.reason == HT_REASON_PROVED)
        ht_long_waits_condemn();
    if (round.reason == HT_REASON_ACTION || round.reason == HT_REASON_PROVED ||
        (round.reason != HT_REASON_DUMP && !ht_ration_take(&dog.rounds, 40, 300000)))
        return;
    if (has_unsampled_thread())
        sample();
    ht_action_guard(ht_stalls_are_condemning());
    if (ht_is_leader())
        ht_neighbours_log_absent(round.name);
    ht_snapshot_log(
        &(struct ht_snapshot){.round = round.name, .reason = round.reason, .interval = INTERVAL_MS});
    ht_action_guard(false);
}

static void give_up(void *tid)
{
    if (!ht_stalls_give_up((int)(intptr_t)tid, dog.clock))
        return;
    HT_STORE(dog.gave_up, (int)(intptr_t)tid);
    for (size_t i = 0; i < HT_COUNT(ht_node->round); i++)
        answer_rounds();
}

bool ht_watchdog_give_up(void)
{
    int tid = ht_gettid();
    if (ht_process_is_watched() && ht_self->polls)
        ht_watchdog_delegate(give_up, (void *)(intptr_t)tid);
    return HT_LOAD(dog.gave_up) == tid;
}

void ht_watchdog_run(void)
{
    struct ht_ration follows = {0};

    while (!HT_LOAD(dog.stopping)) {
        uint32_t bell = HT_LOAD(ht_process->bell);

        const char *damaged = ht_table_check();
        if (damaged)
            ht_warn("table", "the node table %s was damaged; a dead or stopped rank will not be noticed",
                    damaged);
        run_request();
        if (ht_now_ms() - dog.sampled_at >= dog.tick) {
            sample();
            ht_semaphores_watch(dog.clock);
            ht_neighbours_watch(dog.clock);
            if (ht_is_running(ht_process))
                ht_stalls_judge(dog.clock);
            ht_idle_watch(dog.clock);
            ht_idle_timeout_judge(dog.clock);
            HT_CALL_HOOKS(at_tick);
            if (ht_ration_take(&follows, 1, 5000))
                ht_console_follow();
        }
        if (ht_is_running(ht_process)) {
            if (ht_action_follow())
                ht_stalls_forgive();
            answer_rounds();
            ht_children_answer();
        }
        ht_futex_wait(&ht_process->bell, bell, dog.sampled_at + dog.tick - ht_now_ms());
    }
}
