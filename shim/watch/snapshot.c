#include "shim/watch/snapshot.h"

#include "shim/base/system.h"
#include "shim/elf/objects.h"
#include "shim/log/log.h"
#include "shim/stack/image.h"
#include "shim/stack/python.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"
#include "shim/watch/calls.h"
#include "shim/watch/idle.h"
#include "shim/watch/locks.h"
#include "shim/watch/sleeps.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_THREADS 512 /* sampled at a time */
#define SAMPLES 3
#define SIGNALLING_MS 1000 /* after this, threads are not waited for any more */
#define SEARCH_MS 300      /* for the processes that threads wait for */
#define HURRIED_SEARCH_MS 10

struct thread {
    int tid;
    char states[SAMPLES + 1];
    uint32_t calls; /* changes when it enters or completes one */
    uint64_t sleeps;
    int64_t cpu_ns;
};

static struct {
    const struct ht_snapshot *what;
    struct thread threads[MAX_THREADS];
    unsigned count, parts;
    int64_t began, interval_us, search_ms;
    bool stuck;
    struct ht_text json;
} shot;
static char record[HT_RECORD_MAX];

struct ht_text ht_long_record(void)
{
    return HT_TEXT(record);
}

static uint32_t calls_of(int tid)
{
    const struct ht_watch *watch = ht_watch_of(tid);
    if (!watch)
        return 0;
    /* A thread that repeats a test goes in and out all the time, and gets nowhere. */
    bool in_call = watch->slot->anchor.frame && ht_call_info(watch->slot->id)->manner == HT_MANNER_CALL;
    return watch->slot->done + in_call +
           (ht_api_of(watch->slot->id)->keepalive_ms ? 0 : watch->slot->hits * 2);
}

static void take_stack(const struct thread *thread, const struct ht_slot *slot, struct ht_capture *capture)
{
    const struct ht_snapshot *what = shot.what;

    if (what->interruption && what->interruption->tid == thread->tid) {
        *capture = (struct ht_capture){.how = "signal", .syscall = -1};
        ht_interruption_unwind(what->interruption, slot, &capture->stack);
        ht_sleep_from(&what->interruption->registers, capture);
        return;
    }
    bool kept_running = strspn(thread->states, "R") == strlen(thread->states) &&
                        ht_thread_sleeps(thread->tid) == thread->sleeps;
    enum ht_force force = what->ending ? HT_FORCE_HOLD : kept_running ? HT_FORCE_SIGNAL : HT_FORCE_NONE;
    ht_capture(thread->tid, slot,
               ht_now_ms() - shot.began > what->interval + SIGNALLING_MS ? HT_FORCE_NONE : force, capture);
}

/* Searches are dear, and so are for the threads that others could be waiting for, outside their watched
 * calls. */
static void describe_sleep(struct ht_text *json, int tid, const struct ht_watch *watch,
                           const struct ht_capture *capture)
{
    bool matters = watch ? !watch->slot->anchor.frame : tid == ht_identity.pid;
    int64_t start = ht_now_ms();

    ht_json_sleep(json, tid, capture, matters ? start + shot.search_ms : 0);
    shot.search_ms -= matters ? ht_now_ms() - start : 0;
}

static bool has_slept_on(const struct thread *thread)
{
    return shot.interval_us && strspn(thread->states, "S") == SAMPLES &&
           ht_thread_sleeps(thread->tid) == thread->sleeps;
}

static void describe_thread(struct ht_text *json, const struct thread *thread)
{
    const struct ht_watch *watch = ht_watch_of(thread->tid);
    struct ht_capture capture;
    struct ht_overrun overrun;
    struct ht_task task;

    if (!ht_task_read(ht_identity.pid, thread->tid, &task) || task.state == 'Z')
        return;
    ht_json_object(json, NULL);
    ht_json_int(json, "tid", thread->tid);
    ht_json_string(json, "name", task.name);
    if (thread->tid == ht_identity.pid)
        ht_json_bool(json, "main", true);
    /* The state of a thread in our handler says nothing about the program. */
    if (!shot.what->interruption || shot.what->interruption->tid != thread->tid) {
        ht_json_string(json, "states", thread->states);
        if (shot.interval_us) {
            ht_json_fixed(json, "cpu", thread->cpu_ns / shot.interval_us, 3);
            ht_json_bool(json, "moved", calls_of(thread->tid) != thread->calls);
        }
    }
    if (watch) {
        ht_json_open_calls(json, watch);
        ht_json_recent_calls(json, watch);
        if (ht_watch_overrun(watch, &overrun) && !overrun.listener)
            ht_json_bool(json, "stalled", true);
    }
    if (has_slept_on(thread))
        ht_json_bool(json, "unwoken", true);
    take_stack(thread, watch ? watch->slot : NULL, &capture);
    ht_json_python(json);
    if (capture.how) {
        ht_json_stack(json, "stack", &capture.stack);
        ht_json_string(json, "how", capture.how);
        describe_sleep(json, thread->tid, watch, &capture);
    }
    ht_json_end_object(json);
}

static void begin_part(void)
{
    struct ht_text *json = &shot.json;

    *json = ht_text_in(record, sizeof record - 8); /* room to close it */
    ht_log_begin(json, "snapshot");
    ht_json_string(json, "round", shot.what->round);
    ht_json_string(json, "reason", ht_reason_name(shot.what->reason));
    if (shot.interval_us)
        ht_json_seconds(json, "interval", shot.interval_us / 1000);
    ht_json_seconds(json, "quiet", ht_sampled_at() - ht_completed_at());
    if (shot.parts++) {
        ht_json_bool(json, "more", true);
    } else {
        if (shot.count < MAX_THREADS)
            ht_json_int(json, "listed", shot.count);
        if (HT_LOAD(ht_untimed_threads))
            ht_json_int(json, "untimed_threads", HT_LOAD(ht_untimed_threads));
        ht_json_held_locks(json, ht_identity.pid);
        ht_json_idle(json);
        HT_CALL_HOOKS(describe_process, json);
        HT_CALL_HOOKS(describe_snapshot, json);
    }
    ht_json_array(json, "threads");
}

static void end_part(void)
{
    shot.json.size = sizeof record;
    ht_json_end_array(&shot.json);
    ht_log_event(&shot.json);
}

static void add_thread(const struct thread *thread)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        size_t before = shot.json.length;
        describe_thread(&shot.json, thread);
        if (!shot.json.overflow && shot.json.length < sizeof record * 3 / 4)
            return;
        bool lost = shot.json.overflow;
        if (lost)
            ht_json_rewind(&shot.json, before);
        end_part();
        begin_part();
        if (!lost)
            return;
    }
}

static void sample_threads(void)
{
    int samples = shot.what->interval ? SAMPLES : 1;
    int64_t start = ht_now_us();

    for (int sample = 0; sample < samples; sample++) {
        ht_sleep_ms(sample ? shot.what->interval / (SAMPLES - 1) : 0);
        for (struct thread *thread = shot.threads; thread < shot.threads + shot.count; thread++) {
            thread->states[sample] = ht_thread_state(thread->tid);
            if (sample == 0 && shot.what->interval) {
                thread->sleeps = ht_thread_sleeps(thread->tid);
                thread->calls = calls_of(thread->tid);
                thread->cpu_ns = ht_thread_cpu_ns(thread->tid);
            } else if (sample == SAMPLES - 1) {
                thread->cpu_ns = ht_thread_cpu_ns(thread->tid) - thread->cpu_ns;
            }
        }
    }
    shot.interval_us = shot.what->interval ? ht_now_us() - start : 0;
}

/* Says whether a registration is stuck in the kernel, where it may hold the address space's lock. */
static bool faults_may_block(void)
{
    for (const struct thread *thread = shot.threads; thread < shot.threads + shot.count; thread++)
        if (strchr(thread->states, 'D') && HT_LOAD(ht_process->registering))
            return true;
    return false;
}

static void log_batch(void)
{
    sample_threads();
    ht_image_open(faults_may_block());
    if (!ht_image_faults_may_block())
        ht_python_log_exception(); /* its exit handlers or other threads may be keeping the interpreter */
    begin_part();
    for (const struct thread *thread = shot.threads; thread < shot.threads + shot.count; thread++) {
        shot.stuck |= strspn(thread->states, "D") == strlen(thread->states);
        add_thread(thread);
    }
    end_part();
    ht_image_close();
    shot.count = 0;
}

static bool list_thread(int tid, void *context __attribute__((unused)))
{
    if (shot.count == MAX_THREADS)
        log_batch();
    shot.threads[shot.count++] = (struct thread){.tid = tid};
    return true;
}

bool ht_snapshot_log(const struct ht_snapshot *snapshot)
{
    shot.what = snapshot;
    shot.count = shot.parts = 0;
    shot.stuck = false;
    shot.search_ms = snapshot->interval ? SEARCH_MS : HURRIED_SEARCH_MS;
    shot.began = ht_now_ms();
    ht_each_thread(list_thread, NULL);
    log_batch();
    ht_log_want_facts();
    return shot.stuck;
}

void ht_json_interrupted(struct ht_text *json, const struct ht_interruption *where)
{
    const struct ht_watch *watch = ht_watch_of(where->tid);
    struct ht_stack stack;

    ht_image_open(false);
    ht_interruption_unwind(where, watch ? watch->slot : NULL, &stack);
    ht_image_close();

    ht_json_int(json, "tid", where->tid);
    ht_json_stack(json, "stack", &stack);
    ht_json_python(json);
    if (watch) {
        ht_json_open_calls(json, watch);
        ht_json_recent_calls(json, watch);
    }
}

void ht_snapshot_rehearse(void)
{
    struct ht_capture capture;
    char link[8];

    ht_prefault_own_code();
    ht_prefault(&shot, sizeof shot);
    ht_prefault(record, sizeof record);
    ht_capture_prefault();
    ht_image_open(true);
    ht_thread_sleeps(ht_gettid());
    ht_capture(ht_gettid(), NULL, HT_FORCE_NONE, &capture);
    ht_image_close();
    ht_thread_cpu_ns(ht_identity.pid);
    if (readlink("/proc/self", link, sizeof link) < 0)
        ht_warn("proc", "/proc is not mounted; stalls are reported without stacks");
}
