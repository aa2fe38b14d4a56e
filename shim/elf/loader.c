#include "shim/elf/loader.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#define ADDING_MS 1000 /* a heap profiler may wait with a lock that the load needs */

enum lock { MAIN, LIST, LOCKS };

static pthread_mutex_t *locks; /* NULL if they were not found: then the shim waits as any caller would */
static bool searched;
static unsigned list_users;  /* threads that hold the list's lock for the shim, or are trying it */
static int64_t adding_until; /* in ms; 0 unless the shim is loading a library */
static __thread bool adding;

static bool is_recursive(const pthread_mutex_t *mutex)
{
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

static int owner_of(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);
}

/* glibc has no call that tries its locks, but they are two recursive mutexes in a row, inside a variable that
 * the loader exports. Their place differs between versions; the second is the one that this callback holds.
 */
static int find_locks(struct dl_phdr_info *object, size_t size, void *context)
{
    const ElfW(Sym) *globals = ht_symbol_find(ht_object_in(object), "_rtld_global", NULL);
    int tid = globals ? ht_gettid() : 0;

    (void)size;
    (void)context;
    for (size_t at = 0; globals && at + LOCKS * sizeof *locks <= globals->st_size;
         at += _Alignof(pthread_mutex_t)) {
        pthread_mutex_t *row = (void *)(object->dlpi_addr + globals->st_value + at);
        if (is_recursive(&row[MAIN]) && is_recursive(&row[LIST]) && owner_of(&row[LIST]) == tid) {
            HT_STORE(locks, row);
            return 1;
        }
    }
    return 0;
}

void ht_loader_prepare(void)
{
    if (HT_LOAD(searched))
        return;
    ht_real_iterate()(find_locks, NULL);
    HT_STORE(searched, true);
}

static bool try(enum lock lock)
{
    if (lock == LIST)
        HT_ADD(list_users, 1);
    bool taken = !locks || pthread_mutex_trylock(&locks[lock]) == 0;
    if (lock == LIST && !taken)
        HT_ADD(list_users, -1U);
    return taken;
}

static void release(enum lock lock)
{
    if (locks)
        pthread_mutex_unlock(&locks[lock]);
    if (lock == LIST)
        HT_ADD(list_users, -1U);
}

/* fork frees the main lock for the child, but not this one. */
void ht_loader_forget(void)
{
    if (list_users && locks)
        locks[LIST] = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    list_users = 0;
    adding_until = 0;
}

/* Looking up a library's functions asks hundreds of times, so the time spent behind one holder adds up. */
bool ht_loader_enter(enum ht_patience patience)
{
    static int last_holder, waited_ms;

    ht_loader_prepare();
    for (int own_ms = 0; !try(MAIN); own_ms++) {
        int holder = owner_of(&locks[MAIN]);
        if (HT_SWAP(last_holder, holder) != holder)
            HT_STORE(waited_ms, 0);
        int waited = HT_LOAD(waited_ms);
        if (own_ms >= (int)patience || waited >= (int)patience)
            return false;
        ht_sleep_ms(1);
        HT_CAS(waited_ms, waited, waited + 1); /* once, however many threads wait */
    }
    HT_STORE(waited_ms, 0);
    return true;
}

void ht_loader_wait(void)
{
    ht_loader_prepare();
    if (locks)
        pthread_mutex_lock(&locks[MAIN]);
}

void ht_loader_leave(void)
{
    release(MAIN);
}

bool ht_loader_is_mine(void)
{
    ht_loader_prepare();
    return locks && owner_of(&locks[MAIN]) == ht_gettid();
}

/* Holding the list's lock throughout would put it before malloc's and that of thread-local storage, which a
 * heap profiler takes in the other order. */
bool ht_loader_begin_adding(enum ht_patience patience)
{
    int64_t deadline = ht_now_ms() + patience, until = 0;

    adding = true; /* first, for a profiler's signal handler in this thread */
    for (; ht_loader_enter(patience); ht_sleep_ms(1)) {
        int64_t now = ht_now_ms();
        HT_STORE(adding_until, until = now + ADDING_MS);
        if (try(LIST)) {
            release(LIST);
            return true;
        }
        release(MAIN); /* a walk that has begun may need it to finish */
        if (now >= deadline)
            break;
    }
    HT_CAS(adding_until, until, 0);
    adding = false;
    return false;
}

void ht_loader_end_adding(void)
{
    HT_STORE(adding_until, 0);
    adding = false;
    release(MAIN);
}

/* Inside another walk or a constructor, a thread would wait with a lock that the load needs. */
static bool would_keep_a_lock(void)
{
    return locks && (locks[LIST].__data.__count > 1 || owner_of(&locks[MAIN]) == ht_gettid());
}

bool ht_loader_needs_list(void)
{
    int64_t until = HT_LOAD(adding_until);
    return until && !adding && ht_now_ms() < until && !would_keep_a_lock();
}

static bool read_header(uintptr_t address, ElfW(Ehdr) * file)
{
    return ht_peek(address, file, sizeof *file) && memcmp(file->e_ident, ELFMAG, SELFMAG) == 0;
}

/* Under the main lock. */
static bool describe(const struct link_map *map, struct dl_phdr_info *object)
{
    uintptr_t base = map->l_addr;
    ElfW(Ehdr) file;
    Dl_info info;

    *object = (struct dl_phdr_info){.dlpi_addr = map->l_addr,
                                    .dlpi_name = map->l_name,
                                    .dlpi_phdr = (const void *)getauxval(AT_PHDR),
                                    .dlpi_phnum = (ElfW(Half))getauxval(AT_PHNUM)};
    if (!map->l_prev)
        return true;
    /* An object that was linked to lie above 0 does not begin at its bias. */
    if (!read_header(base, &file) &&
        !(dladdr(map->l_ld, &info) && read_header(base = (uintptr_t)info.dli_fbase, &file)))
        return false;
    object->dlpi_phdr = (const void *)(base + file.e_phoff);
    object->dlpi_phnum = file.e_phnum;
    return true;
}

/* Changing the list takes both locks, so it stands still under either. */
void ht_loader_each(ht_visit_object *visit, void *context)
{
    struct dl_phdr_info object;

    ht_loader_prepare();
    for (; !try(LIST); ht_sleep_ms(1)) {
        if (!try(MAIN))
            continue;
        for (const struct link_map *map = ht_first_map(); map; map = map->l_next)
            if (describe(map, &object) && visit(&object, offsetof(struct dl_phdr_info, dlpi_adds), context))
                break;
        release(MAIN);
        return;
    }
    ht_real_iterate()(visit, context);
    release(LIST);
}
