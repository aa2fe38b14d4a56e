/* The loaded executable and libraries, read from the loader's list the way a debugger does: with no lock, so
 * a thread stuck in the loader stops nothing. Any context but the hot path. */
#ifndef HT_MODULES_H
#define HT_MODULES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HT_MAX_SEGMENTS 6

struct ht_module {
    uint64_t id;    /* a hash of path and build ID, as the log gives it */
    uintptr_t bias; /* address in memory less address in the file */
    uintptr_t start, end;
    uintptr_t unwind_index; /* .eh_frame_hdr, or 0 */
    uintptr_t dynamic;      /* its section */
    uintptr_t build_id_at;  /* or 0 */
    struct ht_segment {
        uintptr_t start, size, file_offset;
        bool executable, writable;
    } segments[HT_MAX_SEGMENTS];
    char build_id[65]; /* hexadecimal, or empty */
    char path[512];
};

/* Finds the module that holds an address. */
bool ht_module_find(uintptr_t address, struct ht_module *module);

/* Calls `visit` for each module, until it returns false. With `is_wanted`, that is only for the libraries
 * whose file names it accepts, and little is read of the others. */
void ht_modules_each(bool (*is_wanted)(const char *file),
                     bool (*visit)(const struct ht_module *module, void *context), void *context);

/* Touches this file's memory, so that a later lookup needs no page fault. */
void ht_modules_prefault(void);

/* Reads each page of the module that holds an address, so that running it needs no page fault. */
void ht_module_make_present(uintptr_t address);

#endif
