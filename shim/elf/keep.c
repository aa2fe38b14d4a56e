#include "shim/elf/keep.h"

#include "shim/base/api.h"
#include "shim/base/system.h"
#include "shim/elf/loader.h"
#include "shim/elf/real.h"

#include <dlfcn.h>
#include <errno.h>

static const void *owed[16]; /* an address in each object that is yet to be kept */
static bool has_owed;
static const struct link_map *last;
static __thread bool unloading, holds_loader;
static bool exiting;

/* This runs before the destructors of the libraries that are watched. From then on, the loader would
 * construct one again if it were told to keep it. */
static __attribute__((destructor)) void note_exit(void)
{
    HT_STORE(exiting, true);
}

bool ht_is_unloading(void)
{
    return unloading;
}

bool ht_is_gone(const void *function)
{
    return function && !ht_map_at(function);
}

static void unbind_gone(void)
{
    HT_STORE(last, NULL);
    HT_CALL_HOOKS(at_unload);
}

static void keep_now(const void *address)
{
    const struct link_map *map = ht_map_at(address);

    if (!map)
        unbind_gone();
    else if (!HT_LOAD(exiting) && !dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        ht_real_clear_error();
}

/* The loader ends the process if it is told to keep what it is unloading, as it may be in a destructor. */
static bool enter_from_outside(enum ht_patience patience)
{
    return !unloading && !ht_loader_is_mine() && ht_loader_enter(patience);
}

static bool put_off(const void *address)
{
    for (size_t i = 0; i < HT_COUNT(owed); i++) {
        if (HT_CAS(owed[i], NULL, address) || HT_LOAD(owed[i]) == address) {
            HT_STORE(has_owed, true);
            return true;
        }
    }
    return false;
}

/* Until dlclose has settled up, so that no other library can take the place of one that goes. Not in every
 * dlclose: another wrapper of it may have a lock of its own, which it takes before the loader's. */
static void hold_loader(void)
{
    if (!holds_loader && ht_loader_is_mine()) {
        ht_loader_wait();
        holds_loader = true;
    }
}

void ht_keep(const void *address)
{
    int saved = errno;
    const struct link_map *map = ht_map_at(address);

    if (map && *map->l_name && HT_SWAP(last, map) != map) {
        if (enter_from_outside(HT_BRIEF_MS)) {
            keep_now(address);
            ht_loader_leave();
        } else if (unloading) {
            put_off(map->l_ld);
            hold_loader();
        } else if (!put_off(map->l_ld)) {
            keep_now(address);
        }
    }
    errno = saved;
}

static void keep_owed(void)
{
    (void)HT_SWAP(has_owed, false);
    for (size_t i = 0; i < HT_COUNT(owed); i++) {
        const void *address = HT_SWAP(owed[i], NULL);
        if (address)
            keep_now(address);
    }
}

void ht_keep_catch_up(void)
{
    if (!HT_LOAD(has_owed))
        return;

    int saved = errno;
    if (enter_from_outside(HT_NO_PATIENCE)) {
        keep_owed();
        ht_loader_leave();
    }
    errno = saved;
}

static void settle_up(void)
{
    if (!HT_LOAD(has_owed) && !HT_LOAD(exiting))
        return;

    int saved = errno;
    ht_loader_wait();
    keep_owed();
    if (HT_LOAD(exiting))
        unbind_gone();
    ht_loader_leave();
    errno = saved;
}

/* What is owed may be the very library that this would unload. */
HT_EXPORT int dlclose(void *handle)
{
    if (unloading)
        return ht_real_dlclose(handle);
    settle_up();
    if (ht_real_has_tsan())
        return ht_real_dlclose(handle);

    unloading = true;
    int result = ht_real_dlclose(handle);
    unloading = false;
    if (result == 0)
        settle_up();
    if (holds_loader)
        ht_loader_leave();
    holds_loader = false;
    return result;
}
