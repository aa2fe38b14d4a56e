#include "shim/elf/real.h"

#include "shim/base/system.h"
#include "shim/elf/keep.h"
#include "shim/elf/loader.h"
#include "shim/elf/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/auxv.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker defines them */
extern const char __ehdr_start[] __attribute__((visibility("hidden"))),
    _etext[] __attribute__((visibility("hidden")));

bool ht_is_own_code(const void *address)
{
    return (uintptr_t)address >= (uintptr_t)__ehdr_start && (uintptr_t)address < (uintptr_t)_etext;
}

const struct link_map *ht_ask_loader_for_map(const void *address)
{
    Dl_info info;
    void *map = NULL;
    return dladdr1(address, &info, &map, RTLD_DL_LINKMAP) ? map : NULL;
}

const struct link_map *ht_own_map(void)
{
    static const struct link_map *own;
    const struct link_map *map = HT_LOAD(own);

    if (map)
        return map;
    /* dladdr reads every symbol of the object that it finds. The loader has few, and comes after the shim. */
    for (map = ht_ask_loader_for_map((const void *)getauxval(AT_BASE)); map && map->l_ld != _DYNAMIC;)
        map = map->l_prev;
    HT_STORE(own, map ? map : ht_ask_loader_for_map(__ehdr_start));
    return HT_LOAD(own);
}

const struct link_map *ht_first_map(void)
{
    const struct link_map *map = ht_own_map();
    while (map->l_prev)
        map = map->l_prev;
    return map;
}

struct search {
    uintptr_t address;
    const struct link_map *map;
};

static int holds_address(struct dl_phdr_info *info, size_t size, void *context)
{
    struct search *search = context;
    (void)size;

    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        if (header->p_type != PT_LOAD ||
            search->address - info->dlpi_addr - header->p_vaddr >= header->p_memsz)
            continue;
        search->map = ht_first_map();
        while (search->map && search->map->l_name != info->dlpi_name)
            search->map = search->map->l_next;
        return 1;
    }
    return 0;
}

const struct link_map *ht_map_at(const void *address)
{
    struct search search = {(uintptr_t)address, NULL};

    ht_loader_each(holds_address, &search);
    return search.map;
}

/* For the functions that dlsym cannot be asked for: itself, and those that the shim needs in order to ask. */
static void *find_once(void **found, const char *name)
{
    void *real = HT_LOAD(*found);
    if (real)
        return real;

    for (const struct link_map *map = ht_own_map()->l_next; map && !real; map = map->l_next)
        real = ht_symbol_address(ht_object_of(map), name, NULL);
    /* If the shim was not preloaded, libc comes before it. */
    for (const struct link_map *map = ht_own_map()->l_prev; map && !real; map = map->l_prev)
        real = ht_symbol_address(ht_object_of(map), name, NULL);
    HT_STORE(*found, real);
    return real;
}

void *ht_real_dlsym(bool versioned)
{
    static void *found[2];
    return find_once(&found[versioned], versioned ? "dlvsym" : "dlsym");
}

__typeof__(dl_iterate_phdr) *ht_real_iterate(void)
{
    static void *found;
    return find_once(&found, "dl_iterate_phdr");
}

int ht_real_dlclose(void *handle)
{
    static void *found;
    return ((__typeof__(dlclose) *)find_once(&found, "dlclose"))(handle);
}

void *ht_real_lookup(void *handle, const char *name, const char *version)
{
    if (version)
        return ((__typeof__(dlvsym) *)ht_real_dlsym(true))(handle, name, version);
    return ((__typeof__(dlsym) *)ht_real_dlsym(false))(handle, name);
}

/* dlerror would translate the message, under a lock whose holder may be waiting for the loader's. */
void ht_real_clear_error(void)
{
    ht_real_lookup(RTLD_DEFAULT, "dlsym", NULL);
}

static void *look_quietly(void *handle, const char *name, const char *version)
{
    void *found = handle ? ht_real_lookup(handle, name, version) : NULL;
    if (!found)
        ht_real_clear_error();
    return ht_is_own_code(found) ? NULL : found;
}

void *ht_real_from_start(const char *name, const char *version)
{
    for (const struct link_map *map = ht_own_map()->l_next; map; map = map->l_next) {
        if (ht_symbol_find(ht_object_of(map), name, version))
            return ht_symbol_address(ht_object_of(map), name, version);
        if (ht_symbol_find(ht_object_of(map), "gnu_get_libc_version", NULL))
            break;
    }
    return NULL;
}

bool ht_real_has_tsan(void)
{
    static enum { UNKNOWN, NO, YES } known;

    if (HT_LOAD(known) == UNKNOWN)
        HT_STORE(known, ht_real_from_start("__tsan_init", NULL) ? YES : NO);
    return HT_LOAD(known) == YES;
}

struct census {
    const char *name, *version;
    const struct link_map *user; /* or NULL */
    bool past_shim;
    unsigned count;
    void *likeliest; /* the definition in the first of the user's dependencies, or else the first of all */
};

static int count_in(struct dl_phdr_info *object, size_t size, void *context)
{
    struct census *census = context;
    (void)size;

    if (!census->past_shim) {
        census->past_shim = object->dlpi_name == ht_own_map()->l_name;
        return 0;
    }
    void *found = ht_symbol_address(ht_object_in(object), census->name, census->version);
    if (found && census->count++ == 0)
        census->likeliest = found;
    if (found && census->user && ht_object_needs(census->user, object->dlpi_name)) {
        census->likeliest = found;
        census->user = NULL;
    }
    return 0;
}

unsigned ht_real_count(const char *name, const char *version, void **first)
{
    struct census census = {.name = name, .version = version};
    ht_loader_each(count_in, &census);
    *first = census.likeliest;
    return census.count;
}

/* Only the loader knows the order of its scopes. If it is busy, a name that has one definition needs no
 * order; for another, a guess comes last, and is better than waiting for a constructor that waits for this
 * thread. */
static bool enter_or_guess(const struct link_map *user, const char *name, const char *version, void **guess)
{
    struct census census = {.name = name, .version = version, .user = user};

    if (ht_loader_enter(HT_BRIEF_MS))
        return true;
    ht_loader_each(count_in, &census);
    *guess = census.likeliest;
    return census.count > 1 && ht_loader_enter(HT_LONG_MS);
}

static void *look_in_loaded(const char *library, const char *name, const char *version)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *found = look_quietly(handle, name, version);
    if (handle)
        ht_real_dlclose(handle);
    return found;
}

void *ht_real_ask_below(const struct link_map *map, const char *name, const char *version)
{
    return map && *map->l_name ? look_in_loaded(map->l_name, name, version) : NULL;
}

void *ht_real_below(const struct link_map *map, const char *name)
{
    if (!map || !*map->l_name)
        return NULL;

    int saved = errno;
    void *found = ht_symbol_address(ht_object_of(map), name, NULL);
    if ((!found || ht_is_own_code(found)) && enter_or_guess(map, name, NULL, &found)) {
        found = ht_real_ask_below(map, name, NULL);
        ht_loader_leave();
    }
    errno = saved;
    return found;
}

static void *choose(const char *name, const char *version, const char *const *sonames)
{
    void *real = look_quietly(RTLD_NEXT, name, version);

    /* Counting first spares a search of the file system for each library that is not loaded. */
    if (!real && ht_real_count(name, version, &real) > 1) {
        void *named = NULL;
        for (; !named && *sonames; sonames++)
            named = look_in_loaded(*sonames, name, version);
        real = named ? named : real;
    }
    return real;
}

void *ht_real_find(const char *name, const char *version, const char *const *sonames)
{
    void *real = ht_real_from_start(name, version);
    if (real)
        return real;

    int saved = errno;
    if (!sonames) {
        real = look_quietly(RTLD_NEXT, name, version);
    } else if (enter_or_guess(NULL, name, version, &real)) {
        real = choose(name, version, sonames);
        ht_loader_leave();
    }
    if (real)
        ht_keep(real);
    errno = saved;
    return real;
}
