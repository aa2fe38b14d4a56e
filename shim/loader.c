#include "shim/loader.h"

#include "common/text.h"
#include "shim/real.h"
#include "shim/slot.h"
#include "shim/symbols.h"
#include "shim/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#define PATIENCE_MS 200

static struct {
    const void *subject; /* claims the place */
    void (*run)(const void *subject);
} errands[8];
static bool has_errands, gave_up;

static bool is_recursive(const volatile pthread_mutex_t *mutex)
{
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

/* glibc does not say who has the lock, but it is the first in a row of recursive mutexes, inside a variable
 * that the loader exports. Its place differs between versions, so every place is tried. This only reads;
 * where it is wrong, the shim waits for the lock or puts an errand off. Returns a thread id, or 0. */
static int holder(void)
{
    for (const struct link_map *map = ht_own_map(); map; map = map->l_next) {
        const ElfW(Sym) *globals = ht_symbol_find(ht_object_of(map), "_rtld_global", NULL);
        if (!globals)
            continue;
        for (size_t at = 0; at + 3 * sizeof(pthread_mutex_t) <= globals->st_size;
             at += _Alignof(pthread_mutex_t)) {
            const volatile pthread_mutex_t *row = (const void *)(map->l_addr + globals->st_value + at);
            if (is_recursive(&row[1]) && is_recursive(&row[2]) && !is_recursive(&row[0]) &&
                row[1].__data.__nusers == 1 && row[1].__data.__lock && row[1].__data.__count)
                return row[1].__data.__owner;
        }
        break;
    }
    return 0;
}

static bool is_held_by_another(void)
{
    int tid = holder();
    return tid && tid != ht_gettid();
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

void ht_loader_run_outside(void (*errand)(const void *subject), const void *subject)
{
    if (holder() != ht_gettid() || !put_off(errand, subject))
        ht_loader_run(errand, subject);
}

static void run_errands(void)
{
    int saved = errno;

    (void)HT_SWAP(has_errands, false);
    for (size_t i = 0; i < HT_COUNT(errands); i++) {
        void (*errand)(const void *subject) = HT_SWAP(errands[i].run, NULL);
        if (errand)
            errand(HT_SWAP(errands[i].subject, NULL));
    }
    errno = saved;
}

void ht_loader_catch_up(void)
{
    if (HT_LOAD(has_errands) && !holder())
        run_errands();
}

/* An errand may be to keep the very library that this would unload. The call comes last so that it is a jump:
 * ThreadSanitizer ignores all that is called from the shim, and so would miss the destructors. */
HT_EXPORT int dlclose(void *handle)
{
    if (HT_LOAD(has_errands))
        run_errands();
    return ht_real_dlclose(handle);
}
