#include "shim/elf/objects.h"

#include "common/text.h"
#include "shim/base/system.h"
#include "shim/elf/symbols.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define FORK_MS 200 /* that a fork and a walk wait for each other; either may be inside the other */
#define MAX_SCOPE 512

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker defines them */
extern const char __ehdr_start[] __attribute__((visibility("hidden"))),
    _etext[] __attribute__((visibility("hidden")));

static unsigned walks, forks;

bool ht_is_own_code(const void *address)
{
    return (uintptr_t)address >= (uintptr_t)__ehdr_start && (uintptr_t)address < (uintptr_t)_etext;
}

__attribute__((no_sanitize("address"))) void ht_prefault_own_code(void)
{
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)__ehdr_start;
    const ElfW(Phdr) *parts = (const ElfW(Phdr) *)(__ehdr_start + header->e_phoff);

    for (const ElfW(Phdr) *part = parts; part < parts + header->e_phnum; part++)
        for (size_t at = part->p_vaddr & -(size_t)4096;
             part->p_type == PT_LOAD && at < part->p_vaddr + part->p_filesz; at += 4096)
            (void)*(const volatile char *)&__ehdr_start[at];
}

const struct link_map *ht_own_map(void)
{
    static void *own;
    Dl_info info;

    if (!own)
        dladdr1(__ehdr_start, &info, &own, RTLD_DL_LINKMAP);
    return own;
}

const struct link_map *ht_first_map(void)
{
    const struct link_map *map = ht_own_map();
    while (map->l_prev)
        map = map->l_prev;
    return map;
}

static void before_fork(void)
{
    HT_ADD(forks, 1);
    for (int waited = 0; HT_LOAD(walks) && waited < FORK_MS; waited++)
        ht_sleep_ms(1);
}

static void in_parent(void)
{
    HT_ADD(forks, -1U);
}

static void in_child(void)
{
    walks = forks = 0;
}

void ht_objects_prepare(void)
{
    ht_own_map();
    pthread_atfork(before_fork, in_parent, in_child);
}

int ht_objects_each(int (*visit)(struct dl_phdr_info *object, size_t size, void *context), void *context)
{
    static __thread unsigned depth;

    ht_own_map(); /* its first use takes the main lock, which must not come second */
    HT_ADD(walks, 1);
    for (int waited = 0; !depth && HT_LOAD(forks) && waited < FORK_MS; waited++) {
        HT_ADD(walks, -1U);
        ht_sleep_ms(1);
        HT_ADD(walks, 1);
    }
    depth++;
    int result = dl_iterate_phdr(visit, context);
    depth--;
    HT_ADD(walks, -1U);
    return result;
}

struct task {
    void (*work)(void *context);
    void *context;
};

static int run_task(struct dl_phdr_info *object __attribute__((unused)), size_t size __attribute__((unused)),
                    void *context)
{
    const struct task *task = context;
    task->work(task->context);
    return 1;
}

void ht_objects_hold(void (*work)(void *context), void *context)
{
    ht_objects_each(run_task, &(struct task){work, context});
}

/* The extent starts as the address that is wanted. */
static int match_extent(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *context)
{
    struct ht_extent *extent = context;
    uintptr_t start = UINTPTR_MAX, end = 0;

    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD) { /* they ascend */
            start = end ? start : object->dlpi_addr + part->p_vaddr;
            end = object->dlpi_addr + part->p_vaddr + part->p_memsz;
        }
    }
    if (extent->start < start || extent->start >= end)
        return 0;
    *extent = (struct ht_extent){ht_first_map(), start, end - start};
    while (extent->map && extent->map->l_name != object->dlpi_name)
        extent->map = extent->map->l_next;
    return 1;
}

struct ht_extent ht_extent_at(const void *address)
{
    struct ht_extent extent = {.start = (uintptr_t)address};
    ht_objects_each(match_extent, &extent);
    return extent;
}

const struct link_map *ht_map_at(const void *address)
{
    return ht_extent_at(address).map;
}

bool ht_object_precedes(const struct link_map *one, const struct link_map *other)
{
    while (one && (one = one->l_next) && one != other)
        continue;
    return one != NULL;
}

static bool answers_to(const struct link_map *map, const char *needed)
{
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_SONAME &&
            strcmp(ht_object_strings(ht_object_of(map)) + entry->d_un.d_val, needed) == 0)
            return true;
    return strcmp(basename(map->l_name), basename(needed)) == 0;
}

/* Says whether a dlopen asked for this very object: none before it needs it, or a namesake meets that need.
 */
static bool is_root(const struct link_map *map)
{
    const char *file = basename(map->l_name);

    for (const struct link_map *earlier = map->l_prev; earlier; earlier = earlier->l_prev) {
        const char *strings = ht_object_strings(ht_object_of(earlier));
        if (strcmp(basename(earlier->l_name), file) == 0)
            return true;
        for (const ElfW(Dyn) *entry = earlier->l_ld; strings && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_NEEDED && strcmp(basename(strings + entry->d_un.d_val), file) == 0)
                return false;
    }
    return true;
}

static int survey(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *context)
{
    struct ht_initial *initial = context;

    if (!initial->last) {
        /* Nothing needs the preloaded libraries, but they come before libc. */
        const struct link_map *map = ht_own_map();
        while (map && !ht_symbol_find(ht_object_of(map), "gnu_get_libc_version", NULL))
            map = map->l_next;
        while (map && map->l_next && !is_root(map->l_next))
            map = map->l_next;
        initial->last = map ? map : ht_own_map(); /* it was not preloaded */
    }
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            initial->tls_bytes += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
    return 0;
}

struct ht_initial ht_initial_objects(void)
{
    static struct ht_initial known;

    if (!HT_LOAD(known.last)) {
        struct ht_initial found = {0};
        ht_objects_each(survey, &found);
        known.tls_bytes = found.tls_bytes;
        HT_STORE(known.last, found.last);
    }
    return known;
}

bool ht_object_is_initial(const struct link_map *map)
{
    return map && !ht_object_precedes(ht_initial_objects().last, map);
}

const struct link_map *ht_object_root(const struct link_map *map)
{
    while (!is_root(map))
        map = map->l_prev;
    return map;
}

void *ht_object_search(const struct link_map *root, const char *name, const char *version)
{
    const struct link_map *scope[MAX_SCOPE] = {root};

    for (size_t done = 0, count = 1; done < count; done++) {
        struct ht_object object = ht_object_of(scope[done]);
        void *found = scope[done] == ht_own_map() ? NULL : ht_symbol_address(object, name, version);
        if (found)
            return found;
        for (const ElfW(Dyn) *entry = object.dynamic; entry && entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag != DT_NEEDED || count == MAX_SCOPE)
                continue;
            const char *needed = ht_object_strings(object) + entry->d_un.d_val;
            const struct link_map *map = ht_first_map();
            size_t seen = 0;
            while (map && !answers_to(map, needed))
                map = map->l_next;
            while (seen < count && scope[seen] != map)
                seen++;
            if (map && seen == count)
                scope[count++] = map;
        }
    }
    return NULL;
}
