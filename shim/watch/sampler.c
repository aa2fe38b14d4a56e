#include "shim/watch/sampler.h"

#include "shim/gate.h"
#include "shim/modules.h"
#include "shim/peek.h"
#include "shim/process.h"
#include "shim/system.h"
#include "shim/threads.h"
#include "shim/unwind/capture.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define RECHECK_MS 1000
#define LONGEST_POLL_GAP_MS 2000
#define WORK_NS 15000000 /* of CPU time: more than the kernel's accounting of other cores lags by */
#define NEVER (INT64_MIN / 2)

struct ht_watch ht_watches[HT_MAX_SLOTS] HT_LARGE;

static struct {
    int64_t now, elapsed, tick, keepalive;
    int64_t completed_at;
    int64_t process_cpu_ns, work_ns; /* for the threads that are not waiting */
    uintptr_t published_caller;
} sampler;

void ht_sampler_prepare(int64_t tick)
{
    const char *keepalive = getenv("UCX_KEEPALIVE_INTERVAL");

    memset(ht_watches, 0, sizeof ht_watches);
    memset(&sampler, 0, sizeof sampler);
    sampler.tick = tick;
    if (!keepalive || (!ht_parse_duration(keepalive, &sampler.keepalive) && strcmp(keepalive, "inf") != 0))
        sampler.keepalive = 20000;
}

int64_t ht_sampled_at(void)
{
    return sampler.now;
}

int64_t ht_completed_at(void)
{
    return sampler.completed_at;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? (int64_t)time.tv_sec * 1000000000 + time.tv_nsec : 0;
}

int64_t ht_thread_cpu_ns(int tid)
{
    return read_clock(
        (clockid_t)(~(unsigned)tid << 3 | 6)); /* the kernel's encoding of a thread's CPU clock */
}

struct ht_watch *ht_watch_of(int tid)
{
    for (unsigned i = 0; i < ht_slots_used(); i++)
        if (ht_watches[i].tid == tid)
            return &ht_watches[i];
    return NULL;
}

static int64_t timeout_of(unsigned id)
{
    unsigned kind = ht_call_info(id)->class;
    return kind < HT_CLASS_COUNT ? ht_settings.class_timeout[kind] : 0;
}

static bool waits_for_peers(unsigned id)
{
    return ht_call_info(id)->class == HT_CLASS_MPI || ht_call_info(id)->class == HT_CLASS_PROGRESS;
}

static struct ht_sighting sight(const struct ht_slot *slot)
{
    struct ht_sighting seen = {.frame = HT_LOAD(slot->anchor.frame),
                               .id = HT_LOAD(slot->id),
                               .done = HT_LOAD(slot->done),
                               .polls = HT_LOAD(slot->polls),
                               .hits = HT_LOAD(slot->hits),
                               .depth = HT_LOAD(slot->depth),
                               .nested_entries = HT_LOAD(slot->nested_entries)};
    if (!seen.frame || seen.depth > HT_MAX_NESTED)
        seen.depth = 0;
    return seen;
}

static bool is_same_call(const struct ht_sighting *a, const struct ht_sighting *b)
{
    return a->frame == b->frame && a->done == b->done && a->polls == b->polls;
}

/* A wrapper's frame is live while the stack pointer is below it and it still holds its return address. */
static bool is_abandoned(uintptr_t frame, uintptr_t caller, uintptr_t sp)
{
    uintptr_t saved;
    if (caller &&
        (!ht_peek(frame + sizeof saved, &saved, sizeof saved) || ht_arch_code_address(saved) != caller))
        return true;
    return sp > frame && sp - frame < (uintptr_t)1 << 16; /* further off may be a signal's stack */
}

bool ht_watch_drop_abandoned(struct ht_watch *watch, bool thorough)
{
    struct ht_slot *slot = watch->slot;
    const struct ht_sighting *last = &watch->last;
    uintptr_t caller = ht_call_info(last->id)->manner == HT_MANNER_POLL ? 0 : ht_next_call(slot)->caller;
    uintptr_t sp = thorough ? ht_capture_sp(watch->tid) : ht_capture_sleeping_sp(watch->tid);
    unsigned level = 0;

    /* A poll keeps no return address, and later polls at the same depth pass for nested ones. */
    if (!is_abandoned(last->frame, caller, sp) &&
        !(thorough && !caller && ht_capture_shows_no_wrapper(watch->tid)))
        for (level = 1; level <= last->depth; level++)
            if (is_abandoned(slot->nested_anchor[level - 1].frame, slot->nested[level - 1].caller, sp))
                break;

    /* All that was read is of one call only if the slot has not changed meanwhile. */
    struct ht_sighting again = sight(slot);
    if (level > last->depth || !is_same_call(&again, last) ||
        (level && (again.depth != last->depth || again.nested_entries != last->nested_entries)))
        return false;
    ht_gate_abandon(slot, level);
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
    return ht_call_info(seen->id)->api != HT_API_UCX ||
           ht_hits_are_progress(&watch->hits, sampler.now, sampler.tick, timeout_of(seen->id),
                                sampler.keepalive);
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

    sampler.process_cpu_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID) -
                             ht_thread_cpu_ns(ht_writer_tid());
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

    for (const struct ht_watch *watch = ht_watches; watch < ht_watches + ht_slots_used(); watch++) {
        matters |=
            watch->tid && (watch->streak.votes || (watch->last.frame && watch->tid != ht_identity.pid));
        completing += watch->tid && watch->completed_at == sampler.now;
    }
    if (!matters)
        sampler.process_cpu_ns = sampler.work_ns = 0;
    bool computing = matters && others_compute(waiting_ns);
    for (struct ht_watch *watch = ht_watches; watch < ht_watches + ht_slots_used(); watch++)
        if (computing || completing > (watch->completed_at == sampler.now))
            watch->others_worked_at = sampler.now;
}

static int64_t waiting_since(const struct ht_watch *watch)
{
    return ht_watch_is_polling(watch) ? watch->polling_since : watch->last.frame ? watch->since : INT64_MAX;
}

/* Picks the thread that has waited longest, or else the one that moved last. */
static const struct ht_watch *most_telling(void)
{
    const struct ht_watch *best = NULL;
    for (const struct ht_watch *watch = ht_watches; watch < ht_watches + ht_slots_used(); watch++)
        if (watch->tid && watch->last.id &&
            (!best || waiting_since(watch) < waiting_since(best) ||
             (waiting_since(best) == INT64_MAX && watch->since > best->since)))
            best = watch;
    return best;
}

static void publish_whereabouts(void)
{
    const struct ht_watch *watch = most_telling();
    struct ht_whereabouts where = ht_process->where;
    struct ht_module module;

    if (!watch)
        return;
    where.id = watch->last.id;
    where.inside = waiting_since(watch) != INT64_MAX;
    where.milliseconds = sampler.now - (where.inside ? waiting_since(watch) : watch->since);

    unsigned index = watch->last.done / HT_DONE_STEP - !where.inside;
    const struct ht_call *call = &watch->slot->recent[index % HT_RECENT];
    uintptr_t caller = call->id == where.id ? call->caller : 0;
    if (caller != sampler.published_caller) {
        sampler.published_caller = caller;
        where.module = 0;
        if (caller && ht_module_find(caller, &module)) {
            ht_module_log(&module);
            where.module = module.id;
            where.offset = caller - module.bias;
        }
    }
    ht_process->where = where;
}

void ht_sample(int64_t now)
{
    int64_t waiting_ns = 0;

    sampler.elapsed = now - sampler.now;
    sampler.now = now;
    for (unsigned i = 0; i < ht_slots_used(); i++) {
        struct ht_watch *watch = &ht_watches[i];
        int tid = ht_slot_owner(i);
        if (tid != watch->tid)
            *watch = (struct ht_watch){.tid = tid,
                                       .slot = &ht_process->slots[i],
                                       .since = now,
                                       .completed_at = NEVER,
                                       .others_worked_at = NEVER,
                                       .checked_at = NEVER};
        int64_t cpu_ns = tid ? sample_slot(watch) : 0;
        waiting_ns = cpu_ns < 0 || waiting_ns < 0 ? -1 : waiting_ns + cpu_ns;
    }
    note_work_of_others(waiting_ns);
    if (sampler.completed_at == now)
        HT_STORE(ht_node->active_at, ht_now_ms());
    publish_whereabouts();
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
