/* Looks an address up in a binary's symbol table and DWARF. */
#include "tools/hangtrap/symbols/binary.h"

#include "tools/hangtrap/base/strings.h"

#include <dwarf.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SCOPE_DEPTH 128

struct scopes {
    Dwarf_Die die[MAX_SCOPE_DEPTH]; /* a function, then what is inlined into it */
    size_t count;
};

char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

static int by_start(const void *a, const void *b)
{
    const struct ht_span *first = a;
    const struct ht_span *second = b;
    return first->start != second->start ? HT_COMPARE(first->start, second->start)
                                         : HT_COMPARE(first->preference, second->preference);
}

/* A symbol must cover the address. The nearest one before it would be a wrong name in a stripped file. */
static const struct ht_span *covering(const struct ht_spans *spans, uint64_t address)
{
    size_t low = 0;
    size_t high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && address < spans->items[low - 1].end ? &spans->items[low - 1] : NULL;
}

static void index_symbols(struct ht_spans *symbols, Elf *elf)
{
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || !symbol.st_size ||
                !name || !*name)
                continue;
            /* Of several names for one function, people know the exported, short one. */
            int preference = 1000 * (GELF_ST_BIND(symbol.st_info) != STB_LOCAL) - 100 * (name[0] == '_') -
                             (int)strnlen(name, 99);
            HT_PUSH(*symbols, (struct ht_span){symbol.st_value, symbol.st_value + symbol.st_size, preference,
                                               .name = name});
        }
    }
}

/* Clang writes no .debug_aranges, so libdw's own index is of no use. */
static void index_units(struct ht_spans *units, Dwarf *dwarf)
{
    Dwarf_Die die;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;

    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        Dwarf_Die *copy = memcpy(HT_NEW(Dwarf_Die, 1), &die, sizeof die);
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;)
            if (start > 0 && start < end) /* the linker moves discarded code to 0 */
                HT_PUSH(*units, (struct ht_span){start, end, .unit = copy});
    }
}

static void build_index(struct ht_binary *binary)
{
    if (binary->elf)
        index_symbols(&binary->symbols, binary->elf);
    if (binary->debug)
        index_symbols(&binary->symbols, binary->debug);
    if (binary->dwarf)
        index_units(&binary->units, binary->dwarf);
    HT_SORT(binary->symbols, by_start);
    HT_SORT(binary->units, by_start);
    binary->indexed = true;
}

static bool holds_code_at(Dwarf_Die *die, uint64_t address)
{
    Dwarf_Addr start;
    return dwarf_haspc(die, address) > 0 && (dwarf_lowpc(die, &start) != 0 || start > 0);
}

/* Unlike dwarf_getscopes, this finds a function defined inside another: a lambda, an OpenMP region or a
 * Fortran internal procedure, whose code lies outside its parent's. */
static bool find_scopes(Dwarf_Die *parent, uint64_t address, struct scopes *scopes, int depth)
{
    Dwarf_Die die;
    if (depth >= MAX_SCOPE_DEPTH || dwarf_child(parent, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && holds_code_at(&die, address)) {
            scopes->die[scopes->count++] = die;
            find_scopes(&die, address, scopes, depth + 1);
            return true;
        }
        if (tag != DW_TAG_inlined_subroutine && find_scopes(&die, address, scopes, depth + 1))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

const char *ht_readable_name(const char *symbol)
{
    const char *name = ht_intern(symbol, 1 + strcspn(symbol + 1, ".@"));
    char *demangled = ht_starts_with(name, "_Z") ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    if (demangled)
        name = ht_intern_string(demangled);
    free(demangled);
    return name;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *string = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
    return string && *string ? string : NULL;
}

static int number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? (int)number : -1;
}

/* `symbol` covers the function, or is NULL for an inlined one. */
static const char *function_name(Dwarf_Die *die, const char *symbol)
{
    const char *linkage = string_of(die, DW_AT_linkage_name);
    const char *name = string_of(die, DW_AT_name);

    if (linkage && ht_starts_with(linkage, "_Z"))
        return ht_readable_name(linkage);
    /* The C library's source names, such as __GI___poll, are not the ones that callers use. */
    if (symbol && (!name || ht_starts_with(symbol, "_Z") || name[0] == '_'))
        return ht_readable_name(symbol);
    return name ? ht_intern_string(name) : NULL;
}

static void set_source(struct ht_frame *frame, const char *file, int line)
{
    frame->file = file && line > 0 ? ht_intern_string(file) : NULL;
    frame->line = frame->file ? line : 0;
}

static void describe_in_unit(Dwarf_Die *unit, uint64_t address, const char *symbol, struct ht_frame *frame,
                             struct ht_trace *frames)
{
    struct scopes scopes = {.count = 0};
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    Dwarf_Files *files = NULL;
    const char *directory = string_of(unit, DW_AT_comp_dir);
    int line = 0;

    frame->directory = directory ? ht_intern_string(directory) : NULL;
    if (row && dwarf_lineno(row, &line) == 0)
        set_source(frame, dwarf_linesrc(row, NULL, NULL), line);
    dwarf_getsrcfiles(unit, &files, NULL);
    find_scopes(unit, address, &scopes, 0);
    for (; scopes.count > 1; scopes.count--) {
        Dwarf_Die *die = &scopes.die[scopes.count - 1];
        struct ht_frame inlined = *frame;
        inlined.function = function_name(die, NULL);
        inlined.inlined = true;
        HT_PUSH(*frames, inlined);
        set_source(frame, dwarf_filesrc(files, (size_t)number_of(die, DW_AT_call_file), NULL, NULL),
                   number_of(die, DW_AT_call_line));
    }
    if (scopes.count)
        frame->function = function_name(&scopes.die[0], symbol);
}

void ht_binary_describe(struct ht_binary *binary, uint64_t address, struct ht_frame base,
                        struct ht_trace *frames)
{
    if (!binary->indexed)
        build_index(binary);
    const struct ht_span *symbol = covering(&binary->symbols, address);
    const struct ht_span *unit = covering(&binary->units, address);

    if (symbol)
        base.function = ht_readable_name(symbol->name);
    if (unit)
        describe_in_unit(unit->unit, address, symbol ? symbol->name : NULL, &base, frames);
    HT_PUSH(*frames, base);
}
