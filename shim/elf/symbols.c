#include "shim/elf/symbols.h"

#include "common/text.h"

#include <stddef.h>
#include <sys/auxv.h>

#define VERSION_HIDDEN 0x8000

static bool equal(const char *one, const char *other)
{
    return ht_starts_with(one, other) && ht_starts_with(other, one);
}

struct ht_object ht_object_in(const struct dl_phdr_info *info)
{
    struct ht_object object = {info->dlpi_addr, NULL};

    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            object.dynamic = (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    return object;
}

/* What the dynamic section points to. Any may be NULL. */
struct tables {
    const char *strings;
    const ElfW(Sym) * symbols;
    const ElfW(Half) * versions;
    const ElfW(Verdef) * definitions;
    const uint32_t *gnu_hash, *old_hash;
};

static struct tables tables_of(struct ht_object object)
{
    struct tables tables = {0};

    for (const ElfW(Dyn) *entry = object.dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates some of these in place, and none where the section is read-only. */
        const void *at =
            (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object.bias ? object.bias : 0));
        if (entry->d_tag == DT_STRTAB)
            tables.strings = at;
        else if (entry->d_tag == DT_SYMTAB)
            tables.symbols = at;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = at;
        else if (entry->d_tag == DT_VERDEF)
            tables.definitions = at;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = at;
        else if (entry->d_tag == DT_HASH)
            tables.old_hash = at;
    }
    return tables;
}

static bool has_version(const struct tables *tables, uint32_t index, const char *version)
{
    if (!tables->versions)
        return true;
    if (!version || tables->versions[index] == VER_NDX_GLOBAL)
        return !(tables->versions[index] & VERSION_HIDDEN);

    for (const ElfW(Verdef) *at = tables->definitions; at;) {
        const ElfW(Verdaux) *name = (const void *)((const char *)at + at->vd_aux);
        if (at->vd_ndx == (tables->versions[index] & ~VERSION_HIDDEN))
            return !(at->vd_flags & VER_FLG_BASE) && equal(tables->strings + name->vda_name, version);
        at = at->vd_next ? (const void *)((const char *)at + at->vd_next) : NULL;
    }
    return false;
}

static bool matches(const struct tables *tables, uint32_t index, const char *name, const char *version)
{
    const ElfW(Sym) *symbol = &tables->symbols[index];
    return symbol->st_value && symbol->st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
           equal(tables->strings + symbol->st_name, name) && has_version(tables, index, version);
}

/* The two searches return a symbol's index, or 0. */
static uint32_t search_gnu(const struct tables *tables, const char *name, const char *version)
{
    uint32_t count = tables->gnu_hash[0], first = tables->gnu_hash[1], hash = 5381;
    const uint32_t *buckets = tables->gnu_hash + 4 + (size_t)tables->gnu_hash[2] * 2;
    const uint32_t *hashes = buckets + count;

    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    for (uint32_t index = count ? buckets[hash % count] : 0; index; index++) {
        if ((hashes[index - first] | 1) == (hash | 1) && matches(tables, index, name, version))
            return index;
        if (hashes[index - first] & 1)
            break;
    }
    return 0;
}

static uint32_t search_old(const struct tables *tables, const char *name, const char *version)
{
    uint32_t count = tables->old_hash[0], hash = 0;
    const uint32_t *buckets = tables->old_hash + 2, *chain = buckets + count;

    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = count ? buckets[hash % count] : 0;
    while (index && !matches(tables, index, name, version))
        index = chain[index];
    return index;
}

const ElfW(Sym) * ht_symbol_find(struct ht_object object, const char *name, const char *version)
{
    struct tables tables = tables_of(object);
    if (!tables.strings || !tables.symbols || (!tables.gnu_hash && !tables.old_hash))
        return NULL;

    uint32_t index = (tables.gnu_hash ? search_gnu : search_old)(&tables, name, version);
    return index ? &tables.symbols[index] : NULL;
}

void *ht_symbol_address(struct ht_object object, const char *name, const char *version)
{
    const ElfW(Sym) *symbol = ht_symbol_find(object, name, version);
    if (!symbol || symbol->st_shndx == SHN_ABS || ELF64_ST_TYPE(symbol->st_info) == STT_TLS)
        return NULL;

    void *address = (void *)(object.bias + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return address;
}

bool ht_object_imports(struct ht_object object, const char *prefix)
{
    struct tables tables = tables_of(object);
    /* The GNU table leaves out the undefined symbols, which come first; the old one counts them all. */
    uint32_t count = tables.gnu_hash ? tables.gnu_hash[1] : tables.old_hash ? tables.old_hash[1] : 0;

    for (const ElfW(Sym) *symbol = tables.symbols; tables.strings && symbol < tables.symbols + count;
         symbol++)
        if (symbol->st_shndx == SHN_UNDEF && ht_starts_with(tables.strings + symbol->st_name, prefix))
            return true;
    return false;
}

const char *ht_object_strings(struct ht_object object)
{
    return tables_of(object).strings;
}
