#include "shim/watch/threads.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/libc.h"
#include "shim/elf/objects.h"
#include "shim/log/console.h"
#include "shim/log/queue.h"
#include "shim/state/process.h"
#include "shim/state/slot.h"
#include "shim/watch/chores.h"
#include "shim/watch/watchdog.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define STACK_BYTES ((size_t)512 * 1024)
#define READY_MS 2000

static struct own_thread {
    const char *name;
    void (*prepare)(void), (*run)(void), (*stop)(void);
    size_t deepest_kib; /* of its stack, made present at its start */
    pthread_t handle;
} own[] = {
    [HT_THREAD_WRITER] = {"hangtrap-log", ht_chores_prepare, ht_chores_run, ht_chores_stop,
                          .deepest_kib = 32},
    [HT_THREAD_WATCHDOG] = {"hangtrap", ht_watchdog_prepare, ht_watchdog_run, ht_watchdog_stop,
                            .deepest_kib = 48},
};
static uint32_t ready;

/* See await_last_thread. */
#define RECOUNT_MS 100
static struct {
    bool main_is_gone;
    uint32_t started, departures;
    sigset_t mask;
} exit_thread;

static __attribute__((noinline)) void prefault_stack(size_t kib)
{
    char area[kib * 1024];
    ht_prefault(area, sizeof area);
}

static void *run_own(void *argument)
{
    struct own_thread *thread = argument;

    HT_STORE(ht_own_tids[thread - own], ht_gettid());
    prctl(PR_SET_NAME, thread->name);
    ht_bypassing = true;
    ht_queue_adopt(NULL);
    if (ht_console_isolate())
        ht_peek_prepare();
    prefault_stack(thread->deepest_kib);
    thread->prepare();
    ht_futex_ring(&ready);
    thread->run();
    return NULL;
}

static void stop_own(size_t count)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += 2;
    while (count-- > 0) {
        own[count].stop();
        pthread_timedjoin_np(own[count].handle, NULL, &limit);
    }
}

/* The first thread stays listed, and so do the kernel's workers for io_uring. */
static bool has_left(int tid, void *context __attribute__((unused)))
{
    struct ht_task task;

    ht_task_read(ht_identity.pid, tid, &task);
    return tid == ht_identity.pid ? !task.state || task.state == 'Z' : ht_starts_with(task.name, "iou-");
}

/* A process whose main thread left by pthread_exit ends with its last thread, which ours would prevent. They
 * cannot call exit for it, lacking the descriptors that it flushes; so a third, which shares those, does. */
static void *await_last_thread(void *unused)
{
    HT_STORE(ht_own_tids[HT_THREAD_EXIT], ht_gettid());
    /* Twice, since a listing can miss a thread that is born while its parent ends. */
    for (uint32_t seen = HT_LOAD(exit_thread.departures), quiet = 0; quiet < 2;
         seen = HT_LOAD(exit_thread.departures)) {
        quiet = ht_each_thread(has_left, NULL) ? quiet + 1 : 0;
        ht_futex_wait(&exit_thread.departures, seen, quiet ? 1 : RECOUNT_MS);
    }
    pthread_sigmask(SIG_SETMASK, &exit_thread.mask, NULL);
    exit(0);
    return unused;
}

static void start_exit_thread(void)
{
    pthread_t thread;
    sigset_t all;

    if (!HT_CAS(exit_thread.started, 0, 1))
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &exit_thread.mask);
    ht_real_pthread_create(&thread, NULL, await_last_thread, NULL);
    pthread_sigmask(SIG_SETMASK, &exit_thread.mask, NULL);
}

bool ht_threads_start(void)
{
    pthread_attr_t attributes;
    sigset_t all, mask;
    size_t stack = STACK_BYTES, started = 0;
    int error = 0;

    stack += ht_initial_objects().tls_bytes; /* which glibc takes out of each stack */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* which a truncated table raises, and which kills if it is blocked */
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    ready = 0;
    while (started < HT_COUNT(own) &&
           !(error = ht_real_pthread_create(&own[started].handle, &attributes, run_own, &own[started])))
        started++;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_attr_destroy(&attributes);
    ht_await(&ready, (uint32_t)started, READY_MS);
    if (error)
        stop_own(started);
    else if (__atomic_load_n(&exit_thread.main_is_gone, __ATOMIC_SEQ_CST))
        start_exit_thread();
    errno = error;
    return !error;
}

void ht_threads_note_departure(void)
{
    if (HT_LOAD(exit_thread.started)) {
        ht_futex_ring(&exit_thread.departures);
    } else if (ht_gettid() == ht_identity.pid) {
        __atomic_store_n(&exit_thread.main_is_gone, true, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&ready, __ATOMIC_SEQ_CST))
            start_exit_thread();
    }
}

void ht_threads_forget(void)
{

    ready = 0;
    memset(&exit_thread, 0, sizeof exit_thread);
}
