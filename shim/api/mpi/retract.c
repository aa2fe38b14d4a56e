#include "shim/api/mpi/retract.h"

#include "shim/api/mpi/library.h"
#include "shim/base/system.h"
#include "shim/elf/loader.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <sys/mman.h>
#include <unistd.h>

/* Returns the protection that the loader left a page of an object with. */
static int protection_of(const struct dl_phdr_info *object, uintptr_t page, uintptr_t page_size)
{
    int protection = 0;

    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < object->dlpi_phdr + object->dlpi_phnum;
         header++) {
        uintptr_t start = object->dlpi_addr + header->p_vaddr, end = start + header->p_memsz;
        if (page + page_size <= start)
            continue;
        if (header->p_type == PT_GNU_RELRO && page + page_size <= end)
            return PROT_READ;
        if (header->p_type == PT_LOAD && page < end)
            protection = PROT_READ | (header->p_flags & PF_W ? PROT_WRITE : 0) |
                         (header->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

/* The words lie in one segment. */
static void clear_words(const struct dl_phdr_info *object, uintptr_t *const *words, size_t count)
{
    uintptr_t page_size = (uintptr_t)getpagesize(), first = UINTPTR_MAX, last = 0;

    for (size_t i = 0; i < count; i++) {
        uintptr_t page = (uintptr_t)words[i] & -page_size;
        first = page < first ? page : first;
        last = page > last ? page : last;
    }
    int protection = count ? protection_of(object, first, page_size) : 0;
    bool guarded = !(protection & PROT_WRITE);
    if (!protection ||
        (guarded && mprotect((void *)first, last - first + page_size, protection | PROT_WRITE) != 0))
        return;
    for (size_t i = 0; i < count; i++)
        *words[i] = 0;
    if (guarded)
        mprotect((void *)first, last - first + page_size, protection);
}

/* Takes no lock but the one that ht_loader_each holds already. */
static bool is_absent_mpi_call(const char *name)
{
    void *first;
    return ht_starts_with(name + (*name == 'P'), "MPI_") && ht_real_count(name, NULL, &first) == 0;
}

/* The loader passes over a symbol whose value is 0. */
static void hide_exports(const struct dl_phdr_info *shim)
{
    uintptr_t *values[HT_COUNT(ht_mpi_real)];
    char name[HT_MPI_NAME_MAX];
    size_t count = 0;

    for (unsigned i = 0; i < HT_COUNT(ht_mpi_real); i++) {
        if (HT_LOAD(ht_mpi_real[i].found))
            continue;
        const ElfW(Sym) *symbol =
            ht_symbol_find(ht_object_of(ht_own_map()), ht_mpi_symbol_name(i, name), NULL);
        if (symbol)
            values[count++] = (uintptr_t *)&symbol->st_value;
    }
    clear_words(shim, values, count);
}

static void unbind(const struct dl_phdr_info *object, struct ht_tables tables)
{
    for (size_t i = tables.relative_count; tables.relocations && i < tables.relocation_count; i++) {
        const ElfW(Sym) *symbol = &tables.symbols[ELF64_R_SYM(tables.relocations[i].r_info)];
        uintptr_t *word = (uintptr_t *)(object->dlpi_addr + tables.relocations[i].r_offset);

        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF &&
            is_absent_mpi_call(tables.strings + symbol->st_name) && ht_is_own_code((const void *)*word))
            clear_words(object, &word, 1);
    }
}

static int retract_in(struct dl_phdr_info *object, size_t size, void *context)
{
    struct ht_tables tables = ht_tables_of(ht_object_in(object));

    (void)size;
    (void)context;
    if (object->dlpi_addr == ht_own_map()->l_addr)
        hide_exports(object);
    else if (tables.symbols && tables.strings)
        unbind(object, tables);
    return 0;
}

void ht_mpi_retract(void)
{
    ht_loader_each(retract_in, NULL);
}
