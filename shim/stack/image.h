/* The unwinder's view of this process's memory and code: cached, and safe from unmapping. One thread at a
 * time: the watchdog, or the helper of a process that crashes without one. */
#ifndef HT_IMAGE_H
#define HT_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts a series of stacks. With `from_files`, code and unwind tables are read from the modules' files:
 * touching them in memory could need a page fault, which waits behind a thread stuck in a registration. */
void ht_image_open(bool from_files);
void ht_image_close(void);

/* Returns the open series' `from_files`. */
bool ht_image_faults_may_block(void);

/* Forgets cached memory, before the next thread's stack. */
void ht_image_refresh(void);

bool ht_image_read(uintptr_t address, void *out, size_t size);

/* Says whether an address is in the code of some module. Fast enough for every word of a stack. */
bool ht_image_is_code(uintptr_t address);

/* The search table of a module's .eh_frame_hdr: pairs of 32-bit distances from `base`. */
struct ht_unwind_table {
    uintptr_t start, end; /* of the module */
    uintptr_t base, entries;
    uint32_t count;
};
bool ht_image_unwind_table(uintptr_t address, struct ht_unwind_table *table);

/* Returns the start of the function that holds an address, or 0. */
uintptr_t ht_image_function(uintptr_t address);

void ht_image_prefault(void);

#endif
