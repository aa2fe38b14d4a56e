#include "shim/program_threads.h"

#include "common/text.h"
#include "shim/loader.h"
#include "shim/real.h"
#include "shim/signal/altstack.h"
#include "shim/slot.h"
#include "shim/system.h"
#include "shim/threads.h"

#include <errno.h>
#include <stdlib.h>

static HT_EARLY int (*real_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
static HT_EARLY pthread_key_t ending;
static HT_EARLY bool has_key, installed, with_alternate_stacks;

int ht_real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                           void *argument)
{
    ht_loader_prepare();
    if (!real_create)
        real_create = ht_real_find("pthread_create", NULL, NULL);
    return real_create ? real_create(thread, attributes, body, argument) : EAGAIN;
}

static void on_thread_end(void *value __attribute__((unused)))
{
    int saved = errno;

    ht_slot_release();
    ht_altstack_take_back();
    ht_threads_note_departure();
    errno = saved;
}

void ht_thread_adopt(void)
{
    if (!has_key) /* by the constructor, or by an earlier one's watched call: there is one thread */
        has_key = pthread_key_create(&ending, on_thread_end) == 0;
    if (has_key)
        pthread_setspecific(ending, &ending);
}

void ht_program_threads_install(bool alternate_stacks)
{
    real_create = ht_real_find("pthread_create", NULL, NULL);
    with_alternate_stacks = alternate_stacks;
    ht_thread_adopt();
    if (alternate_stacks)
        ht_altstack_give((uintptr_t)__builtin_frame_address(0), 0);
    installed = has_key;
}

/* What a new thread is to run; free while `body` is NULL. */
struct birth {
    void *(*body)(void *);
    void *argument;
    size_t stack_size;
};

/* Grows and never shrinks, since a thread's first free would make malloc give it an arena. */
static struct nursery {
    struct birth births[64];
    struct nursery *next;
} nursery;

static struct birth *new_birth(void *(*body)(void *))
{
    for (struct nursery *room = &nursery; room; room = HT_LOAD(room->next)) {
        for (struct birth *birth = room->births; birth < room->births + HT_COUNT(room->births); birth++)
            if (!HT_LOAD(birth->body) && HT_CAS(birth->body, NULL, body))
                return birth;
        int saved = errno;
        struct nursery *more = HT_LOAD(room->next) ? NULL : calloc(1, sizeof *more);
        if (more && !HT_CAS(room->next, NULL, more))
            free(more);
        errno = saved;
    }
    return NULL;
}

static __attribute__((noinline)) struct birth settle(struct birth *record, uintptr_t top)
{
    struct birth birth = *record;
    int saved = errno;

    HT_STORE(record->body, NULL);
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
        return ht_real_pthread_create(thread, attributes, body, argument);
    birth->argument = argument;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &birth->stack_size);
    pthread_attr_destroy(&defaults);

    int error = ht_real_pthread_create(thread, attributes, run_program_thread, birth);
    if (error)
        HT_STORE(birth->body, NULL);
    return error;
}
