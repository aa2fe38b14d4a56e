#include "shim/loader.h"

#include "common/text.h"
#include "shim/real.h"
#include "shim/symbols.h"
#include "shim/system.h"

#include <errno.h>
#include <pthread.h>

#define PATIENCE_MS 200

static struct {
    const void *subject; /* claims the place */
    void (*run)(const void *subject);
} errands[8];
static bool has_errands, gave_up;

/* glibc does not say who has its locks, but they are recursive mutexes in one variable that the loader
 * exports. Their places differ between versions, so every place is tried. This only reads; where it is wrong,
 * the shim waits for the lock or puts an errand off. */
static bool is_held_by_another(void)
{
    for (const struct link_map *map = ht_own_map(); map; map = map->l_next) {
        const ElfW(Sym) *globals = ht_symbol_find(ht_object_of(map), "_rtld_global", NULL);
        if (!globals)
            continue;
        for (size_t at = 0; at + sizeof(pthread_mutex_t) <= globals->st_size;
             at += _Alignof(pthread_mutex_t)) {
            const volatile pthread_mutex_t *lock = (const void *)(map->l_addr + globals->st_value + at);
            if (lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE && lock->__data.__nusers == 1 &&
                lock->__data.__lock && lock->__data.__count && lock->__data.__owner != ht_gettid())
                return true;
        }
        break;
    }
    return false;
}

bool ht_loader_is_taken(void)
{
    for (int waited_ms = 0; is_held_by_another(); waited_ms++) {
        if (waited_ms == PATIENCE_MS || HT_LOAD(gave_up)) {
            HT_STORE(gave_up, true);
            return true;
        }
        ht_sleep_ms(1);
    }
    HT_STORE(gave_up, false);
    return false;
}

static bool put_off(void (*errand)(const void *subject), const void *subject)
{
    for (size_t i = 0; i < HT_COUNT(errands); i++) {
        if (HT_LOAD(errands[i].subject) == subject)
            return true;
        if (HT_CAS(errands[i].subject, NULL, subject)) {
            HT_STORE(errands[i].run, errand);
            HT_STORE(has_errands, true);
            return true;
        }
    }
    return false;
}

bool ht_loader_run(void (*errand)(const void *subject), const void *subject)
{
    if (ht_loader_is_taken() && put_off(errand, subject))
        return false;
    errand(subject);
    return true;
}

void ht_loader_catch_up(void)
{
    if (!HT_LOAD(has_errands) || is_held_by_another() || !HT_SWAP(has_errands, false))
        return;

    int saved = errno;
    for (size_t i = 0; i < HT_COUNT(errands); i++) {
        void (*errand)(const void *subject) = HT_SWAP(errands[i].run, NULL);
        if (errand)
            errand(HT_SWAP(errands[i].subject, NULL));
    }
    errno = saved;
}
