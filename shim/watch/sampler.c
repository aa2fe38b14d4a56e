#include "shim/watch/sampler.h"

#include "shim/base/system.h"
#include "shim/pin/register.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/abandoned.h"
#include "shim/watch/spinners.h"

#include <string.h>

#define RECHECK_MS 1000
#define LONGEST_POLL_GAP_MS 2000
#define WORK_NS 15000000 /* of CPU time: more than the kernel's accounting of other cores lags by */
#define SURVEYS_IN_A_TIMEOUT 8
#define NEVER (INT64_MIN / 2)

static struct {
    int64_t now, elapsed, tick;
    int64_t completed_at;
    int64_t process_cpu_ns, work_ns; /* for the threads that are not waiting */
    int64_t computed_at, surveyed_at;
    bool spinning; /* the last survey found a task runtime, and no work */
} sampler;

void ht_sampler_prepare(int64_t tick)
{
    memset(&sampler, 0, sizeof sampler);
    sampler.tick = tick;
    sampler.computed_at = NEVER;
    ht_spinners_prefault();
}

int64_t ht_sampled_at(void)
{
    return sampler.now;
}

int64_t ht_completed_at(void)
{
    return sampler.completed_at;
}

struct ht_watch *ht_watch_next(const struct ht_watch *watch)
{
    struct ht_slot *slot = watch ? watch->slot->next : ht_slots();
    if (!slot)
        return NULL;
    struct ht_watch *next = (struct ht_watch *)slot->watch;
    next->slot = slot;
    return next;
}

struct ht_watch *ht_watch_of(int tid)
{
    HT_EACH_WATCH (watch)
        if (watch->tid == tid)
            return watch;
    return NULL;
}

static int64_t timeout_of(unsigned id)
{
    unsigned kind = ht_call_info(id)->class;
    return kind < HT_CLASS_COUNT ? ht_settings.class_timeout[kind] : 0;
}

static bool waits_for_peers(unsigned id)
{
    return ht_class_waits_for_peers(ht_call_info(id)->class);
}

static struct ht_sighting sight(const struct ht_slot *slot)
{
    struct ht_sighting seen = {.frame = HT_LOAD(slot->anchor.frame),
                               .id = HT_LOAD(slot->id),
                               .done = HT_LOAD(slot->done),
                               .polls = HT_LOAD(slot->polls),
                               .hits = HT_LOAD(slot->hits),
                               .idle_tests = HT_LOAD(slot->idle_tests),
                               .depth = HT_LOAD(slot->depth),
                               .nested_entries = HT_LOAD(slot->nested_entries)};
    if (!seen.frame || seen.depth > HT_MAX_NESTED)
        seen.depth = 0;
    return seen;
}

static bool is_same_call(const struct ht_sighting *a, const struct ht_sighting *b)
{
    return a->frame == b->frame && a->done == b->done && a->polls == b->polls &&
           a->idle_tests == b->idle_tests;
}

bool ht_watch_drop_abandoned(struct ht_watch *watch, bool thorough)
{
    struct ht_slot *slot = watch->slot;
    const struct ht_sighting *last = &watch->last;
    unsigned level = ht_live_calls(slot, last->frame, last->depth, thorough);

    /* All that was read is of one call only if the slot has not changed meanwhile. */
    struct ht_sighting again = sight(slot);
    if (level > last->depth || !is_same_call(&again, last) ||
        (level && (again.depth != last->depth || again.nested_entries != last->nested_entries)))
        return false;
    ht_register_abandon(slot, level);
    if (level == 0 || level == last->depth)
        HT_STORE(slot->queued, 0);
    HT_CAS(slot->depth, last->depth, level ? level - 1 : 0);
    if (level == 0 && HT_CAS(slot->anchor.frame, last->frame, 0))
        watch->since = sampler.now;
    watch->last = sight(slot);
    return true;
}

bool ht_watch_is_polling(const struct ht_watch *watch)
{
    return watch->streak.votes > 1 && ht_streak_is_idle(&watch->streak);
}

static bool has_yielded(struct ht_watch *watch)
{
    struct ht_task task;

    if (!ht_task_read(ht_identity.pid, watch->tid, &task))
        return false;
    /* The kernel counts these too coarsely for one tick, so keep a fading sum. */
    if (watch->cpu_ns) {
        watch->in_user += ((int64_t)(task.user_ticks - watch->user_ticks) << 10) - watch->in_user / 8;
        watch->in_kernel += ((int64_t)(task.system_ticks - watch->system_ticks) << 10) - watch->in_kernel / 8;
    }
    watch->user_ticks = task.user_ticks;
    watch->system_ticks = task.system_ticks;
    return task.state == 'S' || watch->in_kernel * 2 > watch->in_user;
}

/* `cpu_ns` is what the thread used since the last tick, or -1 if that is not known. */
static void follow_polls(struct ht_watch *watch, const struct ht_sighting *seen, int64_t cpu_ns)
{
    struct ht_poll_sample sample = {seen->polls - watch->last.polls, sampler.elapsed, cpu_ns,
                                    seen->frame != 0, false};
    int64_t gap = timeout_of(seen->id) / 2;

    if (sample.polls == 0) {
        if (sampler.now - watch->polled_at > (gap && gap < LONGEST_POLL_GAP_MS ? gap : LONGEST_POLL_GAP_MS))
            watch->streak = (struct ht_streak){0};
        return;
    }
    watch->polled_at = sampler.now;
    if (ht_call_info(seen->id)->manner != HT_MANNER_CALL)
        watch->polled_id = seen->id;
    if (watch->streak.votes == 0)
        watch->polling_since = sampler.now - sampler.elapsed;
    sample.yielded = has_yielded(watch);
    if (cpu_ns >= 0)
        ht_streak_vote(&watch->streak, &sample);
}

static bool has_achieved(struct ht_watch *watch, const struct ht_sighting *seen)
{
    if (seen->done != watch->last.done)
        return true;
    if (seen->hits == watch->last.hits)
        return false;
    const struct ht_api *api = ht_api_of(seen->id);
    return !api->keepalive_ms || ht_hits_are_progress(&watch->hits, sampler.now, sampler.tick,
                                                      timeout_of(seen->id), api->keepalive_ms());
}

/* Returns the CPU time that the thread spent waiting since the last tick. */
static int64_t sample_slot(struct ht_watch *watch)
{
    struct ht_sighting seen = sight(watch->slot);
    bool achieved = has_achieved(watch, &seen), same = is_same_call(&seen, &watch->last);
    bool waiting = !achieved && (seen.frame || seen.polls != watch->last.polls || watch->streak.votes);
    int64_t clock = waiting ? ht_thread_cpu_ns(watch->tid) : 0;
    int64_t cpu_ns = clock && watch->cpu_ns ? clock - watch->cpu_ns : -1;

    if (achieved) {
        watch->completed_at = sampler.completed_at = sampler.now;
        watch->polls_before = seen.polls;
        watch->streak = (struct ht_streak){0};
    } else {
        follow_polls(watch, &seen, cpu_ns);
    }
    watch->cpu_ns = clock;
    if (!same)
        watch->since = sampler.now;
    watch->proved &= same;
    if (!same || seen.depth != watch->last.depth || seen.nested_entries != watch->last.nested_entries)
        watch->nested_since = sampler.now;
    bool queued = HT_LOAD(watch->slot->queued) && seen.frame;
    if (queued) { /* that is no stall, and must not get the ranks that wait for this one killed */
        HT_STORE(ht_node->active_at, ht_now_ms());
        watch->since += same ? sampler.elapsed : 0;
        watch->nested_since = sampler.now;
    }
    watch->last = seen;

    if (seen.frame && (queued || sampler.now - watch->since >= 2 * sampler.tick) &&
        sampler.now - watch->checked_at >= RECHECK_MS) {
        watch->checked_at = sampler.now;
        ht_watch_drop_abandoned(watch, false);
    }
    return (seen.frame && same) || watch->streak.votes ? cpu_ns : 0;
}

/* Says whether the process used CPU time beyond `waiting_ns`, which is negative if not known. A little is
 * forgiven each tick, so that libraries' housekeeping threads never add up to work. */
static bool others_compute(int64_t waiting_ns)
{
    int64_t before = sampler.process_cpu_ns;

    sampler.process_cpu_ns = ht_program_cpu_ns();
    if (!before || waiting_ns < 0)
        return false;
    sampler.work_ns += sampler.process_cpu_ns - before - waiting_ns - sampler.elapsed * 20000;
    if (sampler.work_ns < -WORK_NS)
        sampler.work_ns = -WORK_NS;
    if (sampler.work_ns < WORK_NS)
        return false;
    sampler.work_ns = 0;
    return true;
}

static void note_work_of_others(int64_t waiting_ns)
{
    bool matters = false;
    int completing = 0;

    HT_EACH_WATCH (watch) {
        matters |=
            watch->tid && (watch->streak.votes || (watch->last.frame && watch->tid != ht_identity.pid));
        completing += watch->tid && watch->completed_at == sampler.now;
    }
    if (!matters)
        sampler.process_cpu_ns = sampler.work_ns = 0;
    bool computing = matters && others_compute(waiting_ns);
    if (computing)
        sampler.computed_at = sampler.now;
    HT_EACH_WATCH (watch)
        if (computing || completing > (watch->completed_at == sampler.now))
            watch->others_worked_at = sampler.now;
}

static bool is_waiting(int tid)
{
    const struct ht_watch *watch = ht_watch_of(tid);
    return watch && (watch->last.frame || watch->streak.votes);
}

/* Returns the CPU time that idle workers spent spinning since the last tick. Finding that out signals them,
 * so it is done only for a long wait that CPU time excuses, and seldom while the answer is that there is
 * work. */
static int64_t survey_spinners(void)
{
    bool due = false;

    HT_EACH_WATCH (watch) {
        int64_t pause = timeout_of(watch->last.id) / SURVEYS_IN_A_TIMEOUT;
        int64_t since = watch->streak.votes ? watch->polling_since : watch->since;
        bool listens = watch->last.frame && watch->tid != ht_identity.pid && waits_for_peers(watch->last.id);
        if (watch->tid && (watch->streak.votes || listens) && pause && sampler.now - since >= pause)
            due |= sampler.spinning ||
                   (sampler.now - sampler.computed_at < pause && sampler.now - sampler.surveyed_at >= pause);
    }
    int64_t cpu_ns = due ? ht_spinners_cpu_ns(is_waiting, sampler.spinning) : -1;
    if (due)
        sampler.surveyed_at = sampler.now;
    sampler.spinning = cpu_ns >= 0;
    return cpu_ns > 0 ? cpu_ns : 0;
}

void ht_sample(int64_t now)
{
    int64_t waiting_ns = survey_spinners(); /* first, since it is slow and the clocks must be read together */

    sampler.elapsed = now - sampler.now;
    sampler.now = now;
    HT_EACH_WATCH (watch) {
        int tid = HT_LOAD(watch->slot->tid);
        tid = tid > 0 ? tid : 0;
        if (tid != watch->tid)
            *watch = (struct ht_watch){.tid = tid,
                                       .slot = watch->slot,
                                       .stall = watch->stall,
                                       .since = now,
                                       .completed_at = NEVER,
                                       .others_worked_at = NEVER,
                                       .checked_at = NEVER};
        int64_t cpu_ns = tid ? sample_slot(watch) : 0;
        waiting_ns = cpu_ns < 0 || waiting_ns < 0 ? -1 : waiting_ns + cpu_ns;
    }
    note_work_of_others(waiting_ns);
    /* A thread that has no slot may be working. */
    if (sampler.completed_at == now || HT_LOAD(ht_untimed_threads))
        HT_STORE(ht_node->active_at, ht_now_ms());
}

static bool outlasts(unsigned id, int64_t since, struct ht_overrun *overrun)
{
    *overrun = (struct ht_overrun){.id = id, .since = since, .timeout = timeout_of(id)};
    return overrun->timeout && sampler.now - since >= overrun->timeout;
}

bool ht_watch_overrun(const struct ht_watch *watch, struct ht_overrun *overrun)
{
    const struct ht_sighting *last = &watch->last;

    if (!watch->tid || HT_LOAD(watch->slot->queued))
        return false;
    if (last->depth && !waits_for_peers(watch->slot->nested[last->depth - 1].id) &&
        outlasts(watch->slot->nested[last->depth - 1].id, watch->nested_since, overrun))
        return true;
    if (last->frame && watch->proved) {
        *overrun = (struct ht_overrun){last->id, watch->since, timeout_of(last->id), .proved = true};
        return true;
    }
    if (last->frame && outlasts(last->id, watch->since, overrun)) {
        overrun->listener = waits_for_peers(last->id) && watch->tid != ht_identity.pid &&
                            sampler.now - watch->others_worked_at < overrun->timeout;
        return true;
    }
    int64_t since =
        watch->polling_since > watch->others_worked_at ? watch->polling_since : watch->others_worked_at;
    if (!ht_watch_is_polling(watch) || !outlasts(last->id, since, overrun))
        return false;
    overrun->polling = true;
    return true;
}
