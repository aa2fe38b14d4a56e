#include "shim/threads.h"

#include "shim/log/console.h"
#include "shim/log/queue.h"
#include "shim/log/writer.h"
#include "shim/peek.h"
#include "shim/process.h"
#include "shim/real.h"
#include "shim/signal/altstack.h"
#include "shim/slot.h"
#include "shim/system.h"
#include "shim/watch/watchdog.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#define STACK_BYTES ((size_t)512 * 1024)
#define PREFAULTED_BYTES (48 * 1024)
#define READY_MS 2000

static struct own_thread {
    const char *name;
    void (*prepare)(void), (*run)(void), (*stop)(void);
    pthread_t handle;
    int tid;
} own[] = {
    {.name = "hangtrap-log", .prepare = ht_writer_prepare, .run = ht_writer_run, .stop = ht_writer_stop},
    {.name = "hangtrap", .prepare = ht_watchdog_prepare, .run = ht_watchdog_run, .stop = ht_watchdog_stop},
};
static uint32_t ready;

static int (*real_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
static pthread_key_t ending;
static bool has_key, installed, with_alternate_stacks;
static uint32_t program_threads;
static __thread bool counted;

bool ht_thread_is_ours(int tid)
{
    return tid == own[0].tid || tid == own[1].tid;
}

int ht_writer_tid(void)
{
    return own[0].tid;
}

static int create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument)
{
    if (!real_create)
        real_create = ht_real_find("pthread_create", NULL, NULL);
    return real_create ? real_create(thread, attributes, body, argument) : EAGAIN;
}

static __attribute__((noinline)) void prefault_stack(void)
{
    char area[PREFAULTED_BYTES];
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
    prefault_stack();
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

static bool stop_own(size_t count)
{
    struct timespec limit;
    bool joined = true;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += 2;
    while (count-- > 0) {
        own[count].stop();
        joined &= pthread_timedjoin_np(own[count].handle, NULL, &limit) == 0;
    }
    return joined;
}

bool ht_threads_start(void)
{
    pthread_attr_t attributes;
    sigset_t all, mask;
    size_t stack = STACK_BYTES, started = 0;
    int error = 0;

    dl_iterate_phdr(add_tls, &stack); /* glibc takes the program's thread-local data out of each stack */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    ready = 0;
    while (started < HT_COUNT(own) &&
           !(error = create(&own[started].handle, &attributes, run_own, &own[started])))
        started++;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_attr_destroy(&attributes);
    ht_await(&ready, (uint32_t)started, READY_MS);
    if (error)
        stop_own(started);
    errno = error;
    return !error;
}

/* A process whose main thread left by pthread_exit ends with its last thread, which ours must not prevent. */
static void on_thread_end(void *value __attribute__((unused)))
{
    int saved = errno, cancellation;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    ht_slot_release();
    ht_altstack_take_back();
    if (counted && HT_ADD(program_threads, -1U) == 0 && ht_process_is_watched()) {
        ht_process_end(0, 0);
        if (!stop_own(HT_COUNT(own)))
            exit(0);
    }
    counted = false;
    pthread_setcancelstate(cancellation, NULL);
    errno = saved;
}

void ht_thread_adopt(void)
{
    if (!has_key) /* by the constructor, or by an earlier one's watched call: there is one thread */
        has_key = pthread_key_create(&ending, on_thread_end) == 0;
    if (has_key)
        pthread_setspecific(ending, &ending);
}

void ht_threads_install(bool alternate_stacks)
{
    real_create = ht_real_find("pthread_create", NULL, NULL);
    with_alternate_stacks = alternate_stacks;
    program_threads = 1;
    counted = true;
    ht_thread_adopt();
    if (alternate_stacks)
        ht_altstack_give((uintptr_t)__builtin_frame_address(0), 0);
    installed = has_key;
}

void ht_threads_forget(void)
{
    own[0].tid = own[1].tid = 0;
    program_threads = 1;
    counted = true;
    ht_thread_adopt();
}

/* What a new thread is to run. From a pool, since a thread's first free makes malloc give it an arena. */
static struct birth {
    void *(*body)(void *);
    void *argument;
    size_t stack_size;
    bool allocated;
} births[64];

static struct birth *new_birth(void *(*body)(void *))
{
    for (struct birth *birth = births; birth < births + HT_COUNT(births); birth++)
        if (HT_CAS(birth->body, NULL, body))
            return birth;
    int saved = errno;
    struct birth *birth = malloc(sizeof *birth);
    if (birth)
        *birth = (struct birth){.body = body, .allocated = true};
    errno = saved;
    return birth;
}

static void drop_birth(struct birth *birth)
{
    if (birth->allocated)
        free(birth); /* NOLINT(clang-analyzer-unix.Malloc): those of the pool are not `allocated` */
    else
        HT_STORE(birth->body, NULL);
}

static __attribute__((noinline)) struct birth settle(struct birth *record, uintptr_t top)
{
    struct birth birth = *record;
    int saved = errno;

    drop_birth(record);
    counted = true;
    ht_thread_adopt();
    if (with_alternate_stacks)
        ht_altstack_give(top, birth.stack_size);
    errno = saved;
    return birth;
}

static void *run_program_thread(void *record)
{
    struct birth birth = settle(record, (uintptr_t)__builtin_frame_address(0));
    return birth.body(birth.argument);
}

HT_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                             void *argument)
{
    struct birth *birth = installed ? new_birth(body) : NULL;
    pthread_attr_t defaults;

    if (!birth)
        return create(thread, attributes, body, argument);
    birth->argument = argument;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &birth->stack_size);
    pthread_attr_destroy(&defaults);

    HT_ADD(program_threads, 1);
    int error = create(thread, attributes, run_program_thread, birth);
    if (error) {
        HT_ADD(program_threads, -1U);
        drop_birth(birth);
    }
    return error;
}
