/* Lists, quantities and names as text. Results live in the pool. */
#ifndef HT_STRINGS_H
#define HT_STRINGS_H

#include "tools/hangtrap/base/pool.h"

/* "a", "a and b", "a, b and c", "a, b, c and 5 more": at most `limit` are named. */
const char *ht_join(const struct ht_strings *strings, size_t limit);

/* "350ms", "2.5s", "45s", "10m02s", "3h05m" */
const char *ht_duration(double seconds);

/* "512 bytes", "64 KiB", "1.5 GiB" */
const char *ht_bytes(uint64_t bytes);

/* "1 rank", "2 ranks" */
const char *ht_plural(size_t count, const char *noun);

/* The text with its first letter in upper case. */
const char *ht_capital(const char *text);

const char *ht_base_name(const char *path);

#endif
