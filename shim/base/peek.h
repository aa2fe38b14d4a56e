/* Reads memory of this process that may be unmapped at any moment. */
#ifndef HT_PEEK_H
#define HT_PEEK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Any context but the hot path. Copies `size` bytes; returns false if any is unreadable. */
bool ht_peek(uintptr_t address, void *out, size_t size);

#define HT_SMALLEST_PAGE 4096

/* A copy of the page that was read last, which spares a walk through neighbouring data most system calls. It
 * goes stale, so each walk starts with `page` 0. */
struct ht_window {
    uintptr_t page;
    char bytes[HT_SMALLEST_PAGE];
};

/* The same through a window, which may be NULL. */
bool ht_peek_through(struct ht_window *window, uintptr_t address, void *out, size_t size);

/* The same for a string, which is cut to fit. */
bool ht_peek_string(struct ht_window *window, uintptr_t address, char *out, size_t size);

/* For a thread with a descriptor table of its own: makes its later reads go through a pipe, which, unlike
 * process_vm_readv, does not wait for the address space's lock. */
void ht_peek_prepare(void);

#endif
