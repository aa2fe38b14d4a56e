/* Switches the shim's MPI and UCX wrappers off and on in a running process, by rewriting the places where
 * the loader has put their addresses. Two runs of a ping-pong differ by more than the shim adds; two
 * milliseconds of one run do not. Only calls that have been made once are sure to be bound. */
#ifndef BENCH_BYPASS_H
#define BENCH_BYPASS_H

#include <dlfcn.h>
#include <err.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct binding {
    const char *name;
    void **place, *real, *wrapper;
} bindings[4096];
static size_t binding_count;

static inline int is_in_shim(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) && strstr(info.dli_fname, "libhangtrap");
}

/* libc's own dlsym gives a library's own function. */
static inline void *unwrapped(const char *name)
{
    __typeof__(dlsym) *find = dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym");

    for (const struct link_map *map = _r_debug.r_map->l_next; map; map = map->l_next) {
        void *handle = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        void *found = handle ? find(handle, name) : NULL;
        if (found && !is_in_shim(found))
            return found;
    }
    return NULL;
}

static inline uintptr_t dynamic_entry(const struct link_map *map, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

static inline void find_bindings_in(const struct link_map *map, ElfW(Sxword) table, ElfW(Sxword) size)
{
    const ElfW(Rela) *relocations = (const void *)dynamic_entry(map, table);
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(map, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(map, DT_STRTAB);
    uintptr_t page = (uintptr_t)getpagesize();

    for (size_t i = 0; i < dynamic_entry(map, size) / sizeof *relocations; i++) {
        const char *name = names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        void **place = (void **)(map->l_addr + relocations[i].r_offset);

        if ((strncmp(name + (*name == 'P'), "MPI_", 4) != 0 && strncmp(name, "ucp_", 4) != 0) ||
            !is_in_shim(*place))
            continue;
        if (binding_count == sizeof bindings / sizeof *bindings ||
            mprotect((void *)((uintptr_t)place & -page), page, PROT_READ | PROT_WRITE) != 0)
            errx(1, "cannot rebind %s in %s", name, map->l_name);
        bindings[binding_count++] = (struct binding){name, place, unwrapped(name), *place};
    }
}

static inline void find_bindings(void)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        find_bindings_in(map, DT_JMPREL, DT_PLTRELSZ);
        find_bindings_in(map, DT_RELA, DT_RELASZ);
    }
}

static inline void use_wrappers(int wrapped)
{
    for (const struct binding *binding = bindings; binding < bindings + binding_count; binding++)
        *binding->place = wrapped ? binding->wrapper : binding->real;
}

#endif
