/* JSON values from the log, compact and read-only. Equal strings, arrays and objects are stored once.
 *
 * Logs may be damaged, so every function takes NULL or a value of the wrong kind, and answers as for a
 * missing key. A NULL key means the value itself: ht_int(ht_at(array, 0), NULL, -1). */
#ifndef HT_VALUE_H
#define HT_VALUE_H

#include "tools/hangtrap/base/pool.h"

enum ht_kind { HT_NULL, HT_BOOLEAN, HT_INTEGER, HT_REAL, HT_STRING, HT_ARRAY, HT_OBJECT, HT_UNPARSED };

struct ht_value {
    enum ht_kind kind;
    uint32_t count; /* of elements or members */
    union {
        int64_t integer; /* and booleans */
        double real;
        const char *string; /* and the text of what is unparsed, which no function here returns */
        const struct ht_value *elements;
        const struct ht_members_by_key *object;
    };
};

/* Most objects have the same keys as many others, so they share the list. */
struct ht_members_by_key {
    const char *const *keys;
    struct ht_value values[];
};

/* Returns a member, or NULL if there is none or it is null. A thread's "recent" is parsed at each asking. */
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

/* Compares values inside records, in constant time. The order of members matters. */
bool ht_equal(const struct ht_value *a, const struct ht_value *b);

/* Returns a value as a person would write it: "4096", "a, b", "peer=1 tag=7"; "" for NULL. */
const char *ht_show(const struct ht_value *value) __attribute__((returns_nonnull));

#define HT_NESTING_LIMIT 32

/* Parses one JSON text, on any thread. Returns NULL and sets `*error` if it is not valid or nests too deep.
 */
const struct ht_value *ht_parse(const char *text, size_t length, const char **error);

#endif
