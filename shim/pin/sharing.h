/* Tells the ranges whose pages no other process can be pinning. */
#ifndef HT_PIN_SHARING_H
#define HT_PIN_SHARING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Slow path; errno may change. Returns false when in doubt. A pin that `writes` makes its own copy of a
 * private mapping's file. This waits for the address space's lock, which a stuck registration may hold. */
bool ht_range_is_private(uintptr_t address, size_t length, bool writes);

#endif
