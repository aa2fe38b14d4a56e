/* What kind of memory a range is. Slow path; errno may change. These wait for the address space's lock, which
 * a stuck registration may hold. */
#ifndef HT_RANGE_H
#define HT_RANGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HT_RANGE_UNMAPPED = 1,
    HT_RANGE_UNREADABLE = 2,
    HT_RANGE_READ_ONLY = 4,
    HT_RANGE_SHARED = 8,
    HT_RANGE_FILE = 16,
};

/* Returns what holds for any part of a range, or 0 if /proc does not say. */
unsigned ht_range_traits(uintptr_t address, size_t length);

/* Says whether no other process can be pinning its pages; false when in doubt. A pin that `writes` makes its
 * own copy of a private mapping's file. */
bool ht_range_is_private(uintptr_t address, size_t length, bool writes);

#endif
