#include "shim/threads.h"

#include "shim/loader.h"
#include "shim/log/console.h"
#include "shim/log/queue.h"
#include "shim/log/writer.h"
#include "shim/peek.h"
#include "shim/process.h"
#include "shim/program_threads.h"
#include "shim/slot.h"
#include "shim/system.h"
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
    int tid;
} own[] = {
    {"hangtrap-log", ht_writer_prepare, ht_writer_run, ht_writer_stop, .deepest_kib = 32},
    {"hangtrap", ht_watchdog_prepare, ht_watchdog_run, ht_watchdog_stop, .deepest_kib = 48},
};
static uint32_t ready;

/* See await_last_thread. */
#define HEIR_LOOKS_MS 100
static struct {
    bool main_is_gone;
    uint32_t started, departures;
    int tid;
    sigset_t mask;
} heir;

bool ht_thread_is_ours(int tid)
{
    return tid == own[0].tid || tid == own[1].tid || tid == heir.tid;
}

int ht_writer_tid(void)
{
    return own[0].tid;
}

static __attribute__((noinline)) void prefault_stack(size_t kib)
{
    char area[kib * 1024];
    ht_prefault(area, sizeof area);
}

static void *run_own(void *argument)
{
    struct own_thread *thread = argument;

    thread->tid = ht_gettid();
    prctl(PR_SET_NAME, thread->name);
    ht_slot_bypass(true);
    ht_queue_adopt(NULL);
    if (ht_console_isolate())
        ht_peek_prepare();
    prefault_stack(thread->deepest_kib);
    thread->prepare();
    ht_futex_ring(&ready);
    thread->run();
    return NULL;
}

static int add_tls(struct dl_phdr_info *module, size_t size __attribute__((unused)), void *total)
{
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += module->dlpi_phdr[i].p_memsz + module->dlpi_phdr[i].p_align;
    return 0;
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

static bool is_not_the_programs(const char *name, void *found)
{
    int tid = (int)strtol(name, NULL, 10);
    struct ht_task task;

    if (tid == ht_identity.pid)
        *(bool *)found = ht_task_read(tid, tid, &task) && task.state != 'Z';
    else
        *(bool *)found = !ht_thread_is_ours(tid) &&
                         !(ht_task_read(ht_identity.pid, tid, &task) && strncmp(task.name, "iou-", 4) == 0);
    return !*(bool *)found;
}

static bool program_has_threads(void)
{
    bool found = true; /* if /proc does not say */
    ht_each_entry("/proc/self/task", is_not_the_programs, &found);
    return found;
}

/* A process whose main thread left by pthread_exit ends with its last thread, which ours would prevent. They
 * cannot call exit for it, lacking the descriptors that it flushes; so a third, which shares those, does. */
static void *await_last_thread(void *unused)
{
    HT_STORE(heir.tid, ht_gettid());
    /* Twice, since a listing can miss a thread that is born while its parent ends. */
    for (uint32_t seen = HT_LOAD(heir.departures), quiet = 0; quiet < 2; seen = HT_LOAD(heir.departures)) {
        quiet = program_has_threads() ? 0 : quiet + 1;
        ht_futex_wait(&heir.departures, seen, quiet ? 1 : HEIR_LOOKS_MS);
    }
    pthread_sigmask(SIG_SETMASK, &heir.mask, NULL);
    exit(0);
    return unused;
}

static void start_heir(void)
{
    pthread_t thread;
    sigset_t all;

    if (!HT_CAS(heir.started, 0, 1))
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &heir.mask);
    ht_real_pthread_create(&thread, NULL, await_last_thread, NULL);
    pthread_sigmask(SIG_SETMASK, &heir.mask, NULL);
}

bool ht_threads_start(void)
{
    pthread_attr_t attributes;
    sigset_t all, mask;
    size_t stack = STACK_BYTES, started = 0;
    int error = 0;

    ht_loader_each(add_tls, &stack); /* glibc takes the program's thread-local data out of each stack */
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
    else if (__atomic_load_n(&heir.main_is_gone, __ATOMIC_SEQ_CST))
        start_heir();
    errno = error;
    return !error;
}

void ht_threads_note_departure(void)
{
    if (HT_LOAD(heir.started)) {
        ht_futex_ring(&heir.departures);
    } else if (ht_gettid() == ht_identity.pid) {
        __atomic_store_n(&heir.main_is_gone, true, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&ready, __ATOMIC_SEQ_CST))
            start_heir();
    }
}

void ht_threads_forget(void)
{
    own[0].tid = own[1].tid = 0;
    ready = 0;
    memset(&heir, 0, sizeof heir);
}
