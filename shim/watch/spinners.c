#include "shim/watch/spinners.h"

#include "common/runtimes.h"
#include "shim/base/system.h"
#include "shim/elf/modules.h"
#include "shim/stack/capture.h"
#include "shim/stack/image.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024, MAX_RANGES = 32, ROUNDS = 4, ROUNDS_MS = 50, LEAST_RUN_NS = 2000000 };

static const char *const runtimes[] = HT_TASK_RUNTIMES, *const helpers[] = HT_RUNTIME_HELPERS;

static struct {
    struct range {
        uintptr_t start, end;
        bool runtime;
    } ranges[MAX_RANGES];
    struct thread {
        int tid;
        bool spins, kept_running;
        int64_t cpu_ns;
        uint64_t sleeps;
    } threads[MAX_THREADS];
    unsigned range_count, thread_count;
    bool has_runtime;
    struct ht_capture capture;
} survey;

void ht_spinners_prefault(void)
{
    ht_prefault(&survey, sizeof survey);
}

static bool is_listed(const char *file)
{
    return ht_has_prefix(file, runtimes) || ht_has_prefix(file, helpers);
}

static bool add_range(const struct ht_module *module, void *context __attribute__((unused)))
{
    bool runtime = ht_has_prefix(basename(module->path), runtimes);

    survey.has_runtime |= runtime;
    if (survey.range_count < MAX_RANGES)
        survey.ranges[survey.range_count++] = (struct range){module->start, module->end, runtime};
    return true;
}

/* Keeps the entries that are there, since they hold the last tick's clocks. */
static bool add_thread(int tid, void *context __attribute__((unused)))
{
    unsigned i = 0;

    while (i < survey.thread_count && survey.threads[i].tid != tid)
        i++;
    if (i == survey.thread_count)
        survey.threads[survey.thread_count++] = (struct thread){.tid = tid};
    return survey.thread_count < MAX_THREADS;
}

static bool is_in_runtime(const struct ht_stack *stack)
{
    for (unsigned i = 0; i < stack->count && !(stack->flags[i] & HT_FRAME_INFERRED); i++) {
        const struct range *range = survey.ranges, *end = range + survey.range_count;
        while (range < end && stack->address[i] - range->start >= range->end - range->start)
            range++;
        if (range == end || range->runtime)
            return range < end;
    }
    return false;
}

/* One that has been woken but has had no core since is still inside the call that it slept in. */
static bool has_kept_running(const struct thread *thread)
{
    return thread->cpu_ns && ht_thread_sleeps(thread->tid) == thread->sleeps &&
           ht_thread_cpu_ns(thread->tid) - thread->cpu_ns >= LEAST_RUN_NS;
}

/* Any other thread is not signalled, which could cut a sleep short; its CPU time counts as work. Returns
 * false for one that is found at work. */
static bool look_at(struct thread *thread)
{
    if (!thread->kept_running || ht_thread_state(thread->tid) != 'R')
        return true;
    ht_capture(thread->tid, NULL, HT_FORCE_SIGNAL, &survey.capture);
    if (!survey.capture.how || strcmp(survey.capture.how, "signal") != 0)
        return true;
    return thread->spins = is_in_runtime(&survey.capture.stack);
}

static bool finds_no_work(bool (*skip)(int tid))
{
    int64_t deadline = ht_now_ms() + ROUNDS_MS;
    bool idle = true;

    for (struct thread *thread = survey.threads; thread < survey.threads + survey.thread_count; thread++)
        thread->kept_running = has_kept_running(thread);
    ht_image_open(HT_LOAD(ht_process->registering) != 0);
    for (int round = 0; idle && round < ROUNDS && ht_now_ms() < deadline; round++) {
        ht_sleep_ms(round ? 2 : 0); /* so that the threads have moved on */
        for (unsigned i = 0; idle && i < survey.thread_count; i++)
            idle = skip(survey.threads[i].tid) || look_at(&survey.threads[i]);
    }
    ht_image_close();
    return idle;
}

int64_t ht_spinners_cpu_ns(bool (*skip)(int tid), bool continued)
{
    int64_t sum = 0;

    if (!continued) {
        survey.range_count = survey.thread_count = survey.has_runtime = 0;
        ht_modules_each(is_listed, add_range, NULL);
    }
    if (!survey.has_runtime)
        return -1;
    if (survey.thread_count < MAX_THREADS)
        ht_each_thread(add_thread, NULL);
    if (!finds_no_work(skip))
        return -1;
    for (struct thread *thread = survey.threads; thread < survey.threads + survey.thread_count; thread++) {
        int64_t clock = ht_thread_cpu_ns(thread->tid);
        if (thread->spins && thread->cpu_ns && clock > thread->cpu_ns)
            sum += clock - thread->cpu_ns;
        *thread =
            (struct thread){.tid = thread->tid, .cpu_ns = clock, .sleeps = ht_thread_sleeps(thread->tid)};
    }
    return sum;
}
