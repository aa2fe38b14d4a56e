/* How values are stored; only for the files of base/ that make and read them. A rank logs hundreds of values,
 * so each takes one word. */
#ifndef HT_VALUE_LAYOUT_H
#define HT_VALUE_LAYOUT_H

#include "tools/hangtrap/base/value.h"

/* What a value's `word` holds. */
enum ht_kind {
    HT_NULL,
    HT_BOOLEAN,
    HT_INTEGER,
    HT_WIDE_INTEGER, /* the address of an int64_t */
    HT_MILLIONTHS,   /* a number with a fraction; the log has nothing finer */
    HT_STRING,       /* the address of an interned string */
    HT_ARRAY,        /* that of a struct ht_array */
    HT_OBJECT,       /* that of a struct ht_object */
    HT_HOLE,         /* only in a template: the index of the scalar that goes there */
};

#define HT_MILLION 1000000

struct ht_value {
    uint64_t kind : 4;
    int64_t word : 60;
};

struct ht_array {
    size_t count;
    struct ht_value values[];
};

/* Most objects have the same keys as many others, so they share the list. */
struct ht_keys {
    size_t count;
    const char *names[];
};

struct ht_object {
    const struct ht_keys *keys;
    struct ht_value values[];
};

static inline struct ht_value ht_pointing(enum ht_kind kind, const void *target)
{
    return (struct ht_value){kind, (intptr_t)target};
}

static inline const void *ht_target(const struct ht_value *value)
{
    return (const void *)(intptr_t)value->word;
}

#endif
