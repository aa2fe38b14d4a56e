#include "shim/api/libc/threads.h"

#include "common/text.h"
#include "shim/base/system.h"
#include "shim/elf/libc.h"
#include "shim/signal/altstack.h"
#include "shim/watch/threads.h"

#include <errno.h>
#include <stdlib.h>

static pthread_key_t ending;
static bool installed, with_alternate_stacks;

static void on_thread_end(void *value __attribute__((unused)))
{
    int saved = errno;

    ht_altstack_take_back();
    ht_threads_note_departure();
    errno = saved;
}

void ht_thread_adopt(void)
{
    if (installed)
        pthread_setspecific(ending, &ending);
}

void ht_program_threads_install(bool alternate_stacks)
{

    with_alternate_stacks = alternate_stacks;
    installed = pthread_key_create(&ending, on_thread_end) == 0;
    ht_thread_adopt();
    if (alternate_stacks)
        ht_altstack_give((uintptr_t)__builtin_frame_address(0), 0);
}

/* What a new thread is to run; free while `body` is NULL. */
struct launch {
    void *(*body)(void *);
    void *argument;
    size_t stack_size;
};

/* Grows and never shrinks, since a thread's first free would make malloc give it an arena. */
static struct pool {
    struct launch launches[64];
    struct pool *next;
} pool;

static struct launch *new_launch(void *(*body)(void *))
{
    for (struct pool *room = &pool; room; room = HT_LOAD(room->next)) {
        for (struct launch *launch = room->launches; launch < room->launches + HT_COUNT(room->launches);
             launch++)
            if (!HT_LOAD(launch->body) && HT_CAS(launch->body, NULL, body))
                return launch;
        int saved = errno;
        struct pool *more = HT_LOAD(room->next) ? NULL : calloc(1, sizeof *more);
        if (more && !HT_CAS(room->next, NULL, more))
            free(more);
        errno = saved;
    }
    return NULL;
}

static __attribute__((noinline)) struct launch set_up_thread(struct launch *record, uintptr_t top)
{
    struct launch launch = *record;
    int saved = errno;

    HT_STORE(record->body, NULL);
    ht_thread_adopt();
    if (with_alternate_stacks)
        ht_altstack_give(top, launch.stack_size);
    errno = saved;
    return launch;
}

static void *run_program_thread(void *record)
{
    struct launch launch = set_up_thread(record, (uintptr_t)__builtin_frame_address(0));
    return launch.body(launch.argument);
}

HT_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                             void *argument)
{
    struct launch *launch = installed ? new_launch(body) : NULL;
    pthread_attr_t defaults;

    if (!launch)
        return ht_real_pthread_create(thread, attributes, body, argument);
    launch->argument = argument;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &launch->stack_size);
    pthread_attr_destroy(&defaults);

    int error = ht_real_pthread_create(thread, attributes, run_program_thread, launch);
    if (error)
        HT_STORE(launch->body, NULL);
    return error;
}
