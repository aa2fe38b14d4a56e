/* Names the addresses of one executable or library, from its symbol table and DWARF. Only local files are
 * read: libdwfl, which would ask a debuginfod server, is not used. */
#ifndef HT_BINARY_H
#define HT_BINARY_H

#include "tools/hangtrap/symbols/trace.h"

#include <elfutils/libdw.h>

enum ht_binary_state { HT_BINARY_FOUND, HT_BINARY_MISSING, HT_BINARY_CHANGED, HT_BINARY_UNPROVEN };

struct ht_span {
    uint64_t start, end;
    int preference; /* among symbols with one address */
    union {
        const char *name;
        Dwarf_Die *unit;
    };
};

struct ht_spans {
    struct ht_span *items;
    size_t count, capacity;
};

struct ht_binary {
    enum ht_binary_state state;
    Elf *elf, *debug; /* either may be NULL */
    Dwarf *dwarf;
    double modified; /* the time of `elf` */
    bool indexed;
    struct ht_spans symbols, units;
};

/* Opens the files that are the module's own: those with its build ID, or, if it has none, the file at its
 * path provided that is unchanged since the wall time `since`. `sysroot` may be NULL. */
void ht_binary_open(struct ht_binary *binary, const char *path, const char *build_id, const char *sysroot,
                    double since);
void ht_binary_close(struct ht_binary *binary);

/* Appends the frames at an address, innermost first and at least one: copies of `base`, with what is known.
 */
void ht_binary_describe(struct ht_binary *binary, uint64_t address, struct ht_frame base,
                        struct ht_trace *frames);

/* Maps an ELF file, or returns NULL. */
Elf *ht_open_elf(const char *path);

/* Drops what the compiler and linker append to a symbol, such as ".isra.0" and "@@GLIBC_2.34", and demangles
 * it. It must not be empty. */
const char *ht_readable_name(const char *symbol);

#endif
