/* JSON values from the log, compact and read-only.
 *
 * Logs may be damaged, so every function takes NULL or a value of the wrong kind, and answers as for a
 * missing key. A NULL key means the value itself: ht_int(ht_at(array, 0), NULL, -1). */
#ifndef HT_VALUE_H
#define HT_VALUE_H

#include "tools/hangtrap/base/pool.h"

struct ht_value;

/* Returns a member, or NULL if there is none or it is null. */
const struct ht_value *ht_get(const struct ht_value *object, const char *key);

/* Returns an interned string, so that equal ones are one pointer; "" if there is none. */
const char *ht_string(const struct ht_value *object, const char *key) __attribute__((returns_nonnull));
bool ht_is(const struct ht_value *object, const char *key, const char *string);
bool ht_flag(const struct ht_value *object, const char *key);
int64_t ht_int(const struct ht_value *object, const char *key, int64_t fallback);
double ht_number(const struct ht_value *object, const char *key, double fallback);

/* Reads an address or id; 0 if there is none. */
uint64_t ht_hex(const struct ht_value *object, const char *key);

/* The elements of an array, or the members of an object. Out of range, these give NULL and "". */
size_t ht_length(const struct ht_value *value);
const struct ht_value *ht_at(const struct ht_value *value, size_t index);
const char *ht_key_at(const struct ht_value *object, size_t index) __attribute__((returns_nonnull));
const struct ht_value *ht_last(const struct ht_value *value);

/* Returns a value as a person would write it: "4096", "a, b", "peer=1 tag=7"; "" for NULL. */
const char *ht_show(const struct ht_value *value) __attribute__((returns_nonnull));

#define HT_NESTING_LIMIT 32

/* Parses one JSON text, on any thread. Returns NULL and sets `*error` if it is not valid or nests too deep.
 * The result lasts only until this thread parses again, unless it is passed to ht_keep. */
const struct ht_value *ht_parse_briefly(const char *text, size_t length, const char **error);

/* Returns a lasting value in place of that result, without the members in `omitted`: NULL, or a list that
 * ends in NULL. */
const struct ht_value *ht_keep(const struct ht_value *brief, const char *const *omitted);

/* Returns the first object of a list whose `key` is that string, or NULL. */
const struct ht_value *ht_item_with(const struct ht_value *list, const char *key, const char *text);

#endif
