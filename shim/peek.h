/* Reads memory of this process that may be unmapped at any moment. */
#ifndef HT_PEEK_H
#define HT_PEEK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Any context but the hot path. Copies `size` bytes; returns false if any is unreadable. */
bool ht_peek(uintptr_t address, void *out, size_t size);

/* The same for a string, which is cut to fit. */
bool ht_peek_string(uintptr_t address, char *out, size_t size);

/* For a thread with a descriptor table of its own: makes its later reads go through a pipe, which, unlike
 * process_vm_readv, does not wait for the address space's lock. */
void ht_peek_prepare(void);

#endif
