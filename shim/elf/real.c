#include "shim/elf/real.h"

#include "common/text.h"
#include "shim/base/system.h"
#include "shim/elf/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

void *ht_real_of_libc(const char *name)
{
    void *found = NULL;

    /* Before glibc 2.34, libdl and libpthread may follow libc. If the shim was not preloaded, all precede it.
     */
    for (const struct link_map *map = ht_own_map()->l_next; map && !found; map = map->l_next)
        found = ht_symbol_address(ht_object_of(map), name, NULL);
    for (const struct link_map *map = ht_own_map()->l_prev; map && !found; map = map->l_prev)
        found = ht_symbol_address(ht_object_of(map), name, NULL);
    return found;
}

void *ht_real_dlsym(bool versioned)
{
    return versioned ? (void *)HT_LIBC(dlvsym) : (void *)HT_LIBC(dlsym);
}

void *ht_real_lookup(void *handle, const char *name, const char *version)
{
    /* Not a tail call: RTLD_NEXT goes by the return address, which has to be the shim's. */
    void *volatile found = version ? HT_LIBC(dlvsym)(handle, name, version) : HT_LIBC(dlsym)(handle, name);
    return found;
}

/* dlerror would translate the message, under a lock whose holder may be waiting for the loader's. */
void ht_real_clear_error(void)
{
    ht_real_lookup(RTLD_DEFAULT, "dlsym", NULL);
}

struct search {
    const char *name, *version;
    const void *caller;
    void *found;
    bool several;   /* definitions */
    bool contested; /* one that was loaded before the caller may be global, and so come first */
};

static void find_first(void *context)
{
    struct search *search = context;

    for (const struct link_map *map = ht_own_map()->l_next; map; map = map->l_next) {
        void *found = ht_symbol_address(ht_object_of(map), search->name, search->version);
        search->several |= found && search->found;
        search->found = search->found ? search->found : found;
    }
}

static void find_local(void *context)
{
    struct search *search = context;
    const struct link_map *map = ht_map_at(search->caller), *first = ht_map_at(search->found);
    const struct link_map *root = map && !ht_object_is_initial(map) ? ht_object_root(map) : NULL;
    void *local = root ? ht_object_search(root, search->name, search->version) : NULL;

    search->contested = root && ht_object_precedes(first, root) && local != search->found;
    search->found = local;
}

static void drop_if_later(void *context)
{
    struct search *search = context;
    if (!ht_object_precedes(ht_map_at(search->found), ht_object_root(ht_map_at(search->caller))))
        search->found = NULL;
}

static struct search run(void (*work)(void *context), struct search search)
{
    int saved = errno;
    ht_objects_hold(work, &search);
    errno = saved;
    return search;
}

void *ht_real_from_start(const char *name, const char *version)
{
    const struct link_map *map = ht_own_map(), *last = ht_initial_objects().last;
    void *found = NULL;

    while (!found && map != last)
        found = ht_symbol_address(ht_object_of(map = map->l_next), name, version);
    return found;
}

static struct search first_of(const char *name, const char *version, const void *caller)
{
    struct search search = {name, version, caller, .found = ht_real_from_start(name, version)};
    return search.found ? search : run(find_first, search);
}

void *ht_real_first(const char *name, const char *version)
{
    return first_of(name, version, NULL).found;
}

void *ht_real_local(const char *name, const char *version, const void *caller)
{
    return run(find_local, (struct search){name, version, .caller = caller}).found;
}

void *ht_real_version_for_caller(const char *name, const char *version, const void *caller)
{
    struct search search = first_of(name, version, caller);
    if (!search.several || !caller)
        return search.found;

    struct search local = run(find_local, search);
    if (!local.contested)
        return local.found;

    /* Only the loader knows what has been made global. */
    int saved = errno;
    search.found = ht_real_lookup(RTLD_NEXT, name, version);
    ht_real_clear_error();
    errno = saved;
    void *global = run(drop_if_later, search).found;
    return global ? global : local.found;
}

void *ht_real_for_caller(const char *name, const void *caller)
{
    return ht_real_version_for_caller(name, NULL, caller);
}

static void find_beside(void *context)
{
    struct search *search = context;
    const struct link_map *map = ht_map_at(search->caller);
    search->found = map ? ht_object_search(map, search->name, NULL) : NULL;
}

void *ht_real_beside(const void *function, const char *name)
{
    return run(find_beside, (struct search){name, .caller = function}).found;
}

struct library {
    const void *function;
    const char *name, *file, *mark;
    bool found;
};

static bool is_library(const struct link_map *map, const struct library *library)
{
    return ht_symbol_find(ht_object_of(map), library->name, NULL) &&
           (ht_starts_with(basename(map->l_name), library->file) ||
            ht_symbol_find(ht_object_of(map), library->mark, NULL));
}

static void find_library(void *context)
{
    struct library *library = context;
    const struct link_map *map = ht_map_at(library->function);
    bool may_interpose = ht_object_is_initial(map);

    for (; map && !library->found; map = may_interpose ? map->l_next : NULL)
        library->found = is_library(map, library);
}

bool ht_real_belongs_to(const void *function, const char *name, const char *file, const char *mark)
{
    struct library library = {function, name, file, mark, false};

    /* A program that is linked to the library needs no lock. */
    for (const struct link_map *map = ht_own_map(); map != ht_initial_objects().last;)
        if (is_library(map = map->l_next, &library))
            return true;
    ht_objects_hold(find_library, &library);
    return library.found;
}

/* Finds nothing for a library that needs no keeping. */
static void find_path(void *context)
{
    static const struct link_map *kept[4];
    static unsigned count;
    struct search *search = context;
    const struct link_map *map = ht_map_at(search->caller);

    for (size_t i = 0; i < HT_COUNT(kept); i++)
        if (kept[i] == map)
            return;
    if (map && !ht_object_is_initial(map))
        search->found = (kept[count++ % HT_COUNT(kept)] = map)->l_name;
}

void ht_real_keep(const void *address)
{
    int saved = errno;
    const char *path = run(find_path, (struct search){.caller = address}).found;

    /* Not RTLD_NODELETE: the loader ends the process if that names what it is unloading. */
    if (path && !dlopen(path, RTLD_LAZY | RTLD_NOLOAD))
        ht_real_clear_error();
    errno = saved;
}
