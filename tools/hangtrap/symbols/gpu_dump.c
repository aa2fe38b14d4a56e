#include "tools/hangtrap/symbols/gpu_dump.h"

#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/symbols/binary.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>

enum {
    MODULE_IMAGE = SHT_LOUSER + 7, /* relocated, so its symbols and lines have the GPU's addresses */
    SM_TABLE = SHT_LOUSER + 11,
    GRID_TABLE = SHT_LOUSER + 12,
    BLOCK_TABLE = SHT_LOUSER + 13,
    WARP_TABLE = SHT_LOUSER + 14,
    THREAD_TABLE = SHT_LOUSER + 15,
};
enum { MACHINE_CUDA = 190, MOST_INLINED = 64, MOST_ADDRESSES = 4096 };

/* How each table's rows begin; later drivers add to them. A table's link and info name its parent's row. */
struct sm {
    uint32_t id, padding, exception, has_error_pc;
    uint64_t error_pc;
};
struct grid {
    uint64_t id, context, function, entry;
};
struct block {
    uint64_t grid;
};
struct warp {
    uint64_t error_pc;
    uint32_t id, valid, active, at_breakpoint, has_error_pc;
};
struct thread {
    uint64_t pc;
};

/* The warps at one address. */
struct position {
    uint64_t pc, entry; /* the kernel's, or 0 if that is not known */
    size_t warps;
    bool faulted;
    const char *kernel;
    struct ht_frame line, inlined;
};

struct reader {
    Elf *elf;
    HT_LIST(struct grid) grids;
    HT_LIST(struct position) positions;
};

static bool read_row(Elf_Scn *section, unsigned type, size_t index, void *row, size_t size)
{
    GElf_Shdr header;
    Elf_Data *data =
        gelf_getshdr(section, &header) && header.sh_type == type ? elf_rawdata(section, NULL) : NULL;

    if (!data || !data->d_buf || header.sh_entsize < size || index >= data->d_size / header.sh_entsize)
        return false;
    memcpy(row, (const char *)data->d_buf + index * header.sh_entsize, size);
    return true;
}
#define READ_ROW(section, type, index, row) read_row(section, type, index, &(row), sizeof(row))

/* Moves from a table to the one above it, and gives its row there. */
static Elf_Scn *parent_of(Elf *elf, Elf_Scn *section, size_t *index)
{
    GElf_Shdr header = {0};

    gelf_getshdr(section, &header);
    *index = header.sh_info;
    return elf_getscn(elf, header.sh_link);
}

static void add_position(struct reader *reader, uint64_t pc, uint64_t entry, bool faulted, size_t warps)
{
    for (size_t i = 0; i < reader->positions.count; i++) {
        struct position *known = &reader->positions.items[i];
        if (known->pc == pc && known->faulted == faulted &&
            (known->entry == entry || !known->entry || !entry)) {
            known->warps += warps;
            known->entry |= entry;
            return;
        }
    }
    if (faulted || reader->positions.count < MOST_ADDRESSES)
        HT_PUSH(reader->positions, (struct position){pc, entry, warps, .faulted = faulted});
}

/* A warp counts where its first thread stands. */
static void add_warp(struct reader *reader, Elf_Scn *threads, uint64_t pc)
{
    struct warp warp;
    struct block block;
    size_t index;
    uint64_t entry = 0;

    Elf_Scn *warps = parent_of(reader->elf, threads, &index);
    if (!READ_ROW(warps, WARP_TABLE, index, warp))
        return;
    Elf_Scn *blocks = parent_of(reader->elf, warps, &index);
    if (!READ_ROW(blocks, BLOCK_TABLE, index, block))
        return;
    for (size_t i = 0; i < reader->grids.count; i++)
        entry = reader->grids.items[i].id == block.grid ? reader->grids.items[i].entry : entry;
    add_position(reader, warp.has_error_pc ? warp.error_pc : pc, entry, warp.has_error_pc, 1);
}

static void find_positions(struct reader *reader)
{
    struct grid grid;
    struct sm sm;
    struct thread thread;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));)
        for (size_t i = 0; READ_ROW(section, GRID_TABLE, i, grid); i++)
            HT_PUSH(reader->grids, grid);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));) {
        /* The warps that faulted may have exited before the GPU stopped. */
        for (size_t i = 0; READ_ROW(section, SM_TABLE, i, sm); i++)
            if (sm.has_error_pc)
                add_position(reader, sm.error_pc, 0, true, 0);
        if (READ_ROW(section, THREAD_TABLE, 0, thread))
            add_warp(reader, section, thread.pc);
    }
}

/* Returns the outermost function at an address: a kernel's symbol also covers the functions that it alone
 * calls. */
static const char *function_at(Elf *image, uint64_t address)
{
    GElf_Shdr header;
    GElf_Sym symbol, best = {0};
    const char *name = NULL;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(image, section));) {
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB
                             ? elf_getdata(section, NULL)
                             : NULL;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && address - symbol.st_value < symbol.st_size &&
                symbol.st_size > best.st_size) {
                best = symbol;
                name = elf_strptr(image, header.sh_link, symbol.st_name);
            }
        }
    }
    return name && *name ? ht_readable_name(name) : NULL;
}

static struct ht_frame frame_of(Dwarf_Line *row)
{
    const char *file = dwarf_linesrc(row, NULL, NULL);
    int line = 0;

    dwarf_lineno(row, &line);
    return (struct ht_frame){
        .file = file && line > 0 ? ht_intern_string(file) : NULL, .line = line, .user = true};
}

static Dwarf_Line *row_at(Dwarf_Lines *lines, size_t count, uint64_t address)
{
    Dwarf_Line *found = NULL;

    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        Dwarf_Addr start;
        bool ends = false;
        if (dwarf_lineaddr(row, &start) != 0 || start > address)
            break;
        dwarf_lineendsequence(row, &ends);
        found = ends ? NULL : row;
    }
    return found;
}

/* nvcc -lineinfo writes line tables and no units, so they are read directly. */
static void find_line(Dwarf *dwarf, struct position *position)
{
    Dwarf_CU *unit = NULL;
    Dwarf_Lines *lines;
    size_t count;

    for (Dwarf_Off at = 0; dwarf_next_lines(dwarf, at, &at, &unit, NULL, NULL, &lines, &count) == 0;) {
        Dwarf_Line *inner = row_at(lines, count, position->pc), *outer = inner;
        if (!inner)
            continue;
        for (int depth = 0; depth < MOST_INLINED && dwarf_linecontext(lines, outer); depth++)
            outer = dwarf_linecontext(lines, outer);
        position->line = frame_of(outer);
        if (outer != inner)
            position->inlined = frame_of(inner);
        return;
    }
}

static void name_positions(struct reader *reader, Elf *image)
{
    Dwarf *dwarf = NULL;

    for (size_t i = 0; i < reader->positions.count; i++) {
        struct position *position = &reader->positions.items[i];
        const char *function = position->kernel ? NULL : function_at(image, position->pc);
        if (!function)
            continue;
        const char *kernel = function_at(image, position->entry);
        position->kernel = kernel ? kernel : function;
        if (dwarf || (dwarf = dwarf_begin_elf(image, DWARF_C_READ, NULL)))
            find_line(dwarf, position);
    }
    dwarf_end(dwarf);
}

static void add_place(struct ht_gpu_dump *dump, const struct position *position)
{
    for (struct ht_gpu_place *place = dump->items; place < dump->items + dump->count; place++) {
        if (place->kernel == position->kernel && place->faulted == position->faulted &&
            place->line.file == position->line.file && place->line.line == position->line.line) {
            place->warps += position->warps;
            return;
        }
    }
    HT_PUSH(*dump, (struct ht_gpu_place){position->kernel, position->line, position->inlined, position->warps,
                                         position->faulted});
}

static int most_telling_first(const void *a, const void *b)
{
    const struct ht_gpu_place *one = a;
    const struct ht_gpu_place *other = b;
    return one->faulted != other->faulted ? other->faulted - one->faulted
                                          : HT_COMPARE(other->warps, one->warps);
}

struct ht_gpu_dump ht_read_gpu_dump(const struct ht_job *job, const struct ht_value *record)
{
    struct ht_gpu_dump dump = {
        .path = ht_sprintf("%s/%s", job->directory, ht_base_name(ht_string(record, "file")))};
    struct reader reader = {.elf = ht_open_elf(dump.path)};
    GElf_Ehdr file;
    GElf_Shdr header;

    dump.readable =
        gelf_getehdr(reader.elf, &file) && file.e_machine == MACHINE_CUDA && elf_nextscn(reader.elf, NULL);
    if (dump.readable)
        find_positions(&reader);
    for (Elf_Scn *section = NULL; reader.positions.count && (section = elf_nextscn(reader.elf, section));) {
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == MODULE_IMAGE
                             ? elf_rawdata(section, NULL)
                             : NULL;
        /* A copy, since libelf may write to an image in memory. */
        char *bytes = data && data->d_buf ? malloc(data->d_size) : NULL;
        Elf *image = bytes ? elf_memory(memcpy(bytes, data->d_buf, data->d_size), data->d_size) : NULL;
        if (image)
            name_positions(&reader, image);
        elf_end(image);
        free(bytes);
    }
    elf_end(reader.elf);
    for (size_t i = 0; i < reader.positions.count; i++)
        if (reader.positions.items[i].kernel)
            add_place(&dump, &reader.positions.items[i]);
    HT_SORT(dump, most_telling_first);
    return dump;
}
