/* Text built in a fixed buffer. Safe in any context: no allocation, locale or lock. */
#ifndef HT_TEXT_H
#define HT_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* `data` is always terminated. What does not fit is cut, and `overflow` says so. */
struct ht_text {
    char *data;
    size_t size, length;
    bool overflow;
};

/* Starts an empty text in a buffer of at least one byte. */
struct ht_text ht_text_in(char *buffer, size_t size);
#define HT_TEXT(array) ht_text_in(array, sizeof(array))

void ht_text_bytes(struct ht_text *text, const char *bytes, size_t length);
void ht_text_add(struct ht_text *text, const char *string);
void ht_text_int(struct ht_text *text, int64_t value);
void ht_text_hex(struct ht_text *text, uint64_t value);

/* Appends value / 10^decimals, without trailing zeros. */
void ht_text_fixed(struct ht_text *text, int64_t value, int decimals);

/* Appends by a format that knows %s, %d (int), %ld (long), %lx (unsigned long) and %%. */
void ht_text_format(struct ht_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ht_text_vformat(struct ht_text *text, const char *format, __builtin_va_list arguments);

/* Replaces the contents of an array, as ht_text_format would fill it. Yields the array. */
char *ht_format(char *buffer, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));
#define HT_FORMAT(array, ...) ht_format(array, sizeof(array), __VA_ARGS__)

/* Cuts a line into at most `count` words, in place, and returns how many there are. */
size_t ht_split(char *line, char **words, size_t count);

/* FNV-1a. Start with HT_HASH_SEED, or continue from an earlier result. */
#define HT_HASH_SEED UINT64_C(0xcbf29ce484222325)
uint64_t ht_hash(uint64_t seed, const void *bytes, size_t length);
uint64_t ht_hash_string(uint64_t seed, const char *string);

/* Returns a place in a table of 2^bits for an address or another key with few bits that vary. */
static inline size_t ht_spread(uint64_t key, unsigned bits)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

/* Calls nothing in libc: sanitizers call dlsym, which uses this, before their own functions work. */
bool ht_starts_with(const char *text, const char *prefix);

/* The same for any of a list, which is NULL or ends in NULL. */
bool ht_has_prefix(const char *string, const char *const *prefixes);

#endif
