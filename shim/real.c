#include "shim/real.h"

#include "shim/loader.h"
#include "shim/symbols.h"
#include "shim/system.h"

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

static const struct link_map *ask_loader_for_map(const void *address)
{
    Dl_info info;
    void *map = NULL;
    return dladdr1(address, &info, &map, RTLD_DL_LINKMAP) ? map : NULL;
}

const struct link_map *ht_own_map(void)
{
    static const struct link_map *own HT_EARLY;
    const struct link_map *map = HT_LOAD(own);

    if (map)
        return map;
    /* dladdr reads every symbol of the object that it finds. The loader has few, and comes after the shim. */
    for (map = ask_loader_for_map((const void *)getauxval(AT_BASE)); map && map->l_ld != _DYNAMIC;)
        map = map->l_prev;
    HT_STORE(own, map ? map : ask_loader_for_map(__ehdr_start));
    return HT_LOAD(own);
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
        for (search->map = ht_own_map(); search->map->l_prev;)
            search->map = search->map->l_prev;
        while (search->map && search->map->l_name != info->dlpi_name)
            search->map = search->map->l_next;
        return 1;
    }
    return 0;
}

const struct link_map *ht_map_at(const void *address)
{
    struct search search = {(uintptr_t)address, NULL};

    if (!ht_loader_is_taken())
        return ask_loader_for_map(address);
    dl_iterate_phdr(holds_address, &search);
    return search.map;
}

/* dlsym cannot be asked for itself, and neither can dlvsym, which the shim replaces too. */
void *ht_real_dlsym(bool versioned)
{
    static void *found[2];
    const char *name = versioned ? "dlvsym" : "dlsym";
    void *real = HT_LOAD(found[versioned]);
    if (real)
        return real;

    for (const struct link_map *map = ht_own_map()->l_next; map && !real; map = map->l_next)
        real = ht_symbol_address(ht_object_of(map), name, NULL);
    /* If the shim was not preloaded, libc comes before it. */
    for (const struct link_map *map = ht_own_map()->l_prev; map && !real; map = map->l_prev)
        real = ht_symbol_address(ht_object_of(map), name, NULL);
    HT_STORE(found[versioned], real);
    return real;
}

void *ht_real_lookup(void *handle, const char *name, const char *version)
{
    if (version)
        return ((__typeof__(dlvsym) *)ht_real_dlsym(true))(handle, name, version);
    return ((__typeof__(dlsym) *)ht_real_dlsym(false))(handle, name);
}

static void *look_quietly(void *handle, const char *name, const char *version)
{
    void *found = handle ? ht_real_lookup(handle, name, version) : NULL;
    if (!found)
        dlerror();
    return ht_is_own_code(found) ? NULL : found;
}

/* The objects from the shim to libc came with the program: they are searched in this order, and stay. */
static void *find_up_to_libc(const char *name, const char *version)
{
    for (const struct link_map *map = ht_own_map()->l_next; map; map = map->l_next) {
        if (ht_symbol_find(ht_object_of(map), name, version))
            return ht_symbol_address(ht_object_of(map), name, version);
        if (ht_symbol_find(ht_object_of(map), "gnu_get_libc_version", NULL))
            break;
    }
    return NULL;
}

struct census {
    const char *name, *version;
    const ElfW(Dyn) * shim; /* NULL once it has been passed */
    unsigned count;
    void *first;
};

static int count_in(struct dl_phdr_info *info, size_t size, void *context)
{
    struct census *census = context;
    struct ht_object object = {info->dlpi_addr, NULL};
    (void)size;

    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            object.dynamic = (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    if (census->shim) {
        if (object.dynamic == census->shim)
            census->shim = NULL;
        return 0;
    }
    void *found = ht_symbol_address(object, census->name, census->version);
    if (found && census->count++ == 0)
        census->first = found;
    return 0;
}

unsigned ht_real_count(const char *name, const char *version, void **first)
{
    struct census census = {name, version, ht_own_map()->l_ld, 0, NULL};
    dl_iterate_phdr(count_in, &census);
    *first = census.first;
    return census.count;
}

int ht_real_dlclose(void *handle)
{
    static __typeof__(dlclose) *real;

    if (!HT_LOAD(real))
        HT_STORE(real, ht_real_find("dlclose", NULL, NULL));
    return HT_LOAD(real)(handle);
}

static void *look_in_loaded(const char *library, const char *name, const char *version)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *found = look_quietly(handle, name, version);
    if (handle)
        ht_real_dlclose(handle);
    return found;
}

void *ht_real_below(const struct link_map *map, const char *name, const char *version)
{
    if (!map || !*map->l_name)
        return NULL;

    int saved = errno;
    void *found = ht_symbol_address(ht_object_of(map), name, version);
    if (!found || ht_is_own_code(found))
        found = look_in_loaded(map->l_name, name, version);
    errno = saved;
    return found;
}

static void keep(const void *address)
{
    const struct link_map *map = ht_map_at(address);

    if (map && !dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror();
}

void ht_real_keep(const void *address)
{
    static const struct link_map *last;
    int saved = errno;
    const struct link_map *map = ht_map_at(address);

    /* The loader ends the process if it is told to keep what it is unloading. */
    if (map && *map->l_name && HT_SWAP(last, map) != map)
        ht_loader_run_outside(keep, map->l_ld);
    errno = saved;
}

/* Asks the loader, which alone knows the order of its scopes. */
static void *choose(const char *name, const char *version, const char *const *sonames)
{
    void *real = look_quietly(RTLD_NEXT, name, version);

    /* Counting first spares a search of the file system for each library that is not loaded. */
    if (!real && sonames && ht_real_count(name, version, &real) > 1) {
        void *named = NULL;
        for (; !named && *sonames; sonames++)
            named = look_in_loaded(*sonames, name, version);
        real = named ? named : real;
    }
    return real;
}

void *ht_real_find(const char *name, const char *version, const char *const *sonames)
{
    void *real = find_up_to_libc(name, version);
    if (real)
        return real;

    int saved = errno;
    if (!sonames || !ht_loader_is_taken() || ht_real_count(name, version, &real) > 1)
        real = choose(name, version, sonames);
    if (real)
        ht_real_keep(real);
    errno = saved;
    return real;
}
