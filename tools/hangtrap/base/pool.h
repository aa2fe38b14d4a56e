/* Memory for one report. Nothing is freed on its own, and nothing here fails: with no memory left, the
 * command says so and exits with 2. Safe on any thread. */
#ifndef HT_POOL_H
#define HT_POOL_H

#include "common/text.h"

#include <stdio.h>

#define HT_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns zeroed memory for `count` items. */
void *ht_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
#define HT_NEW(type, count) ((type *)ht_alloc(count, sizeof(type)))

const char *ht_sprintf(const char *format, ...) HT_PRINTF(1) __attribute__((returns_nonnull));
const char *ht_vsprintf(const char *format, __builtin_va_list arguments) __attribute__((returns_nonnull));

/* Builds a string through a stream. */
struct ht_writer {
    FILE *stream;
    char *data;
    size_t length;
};
FILE *ht_writer_open(struct ht_writer *writer) __attribute__((returns_nonnull));
const char *ht_writer_close(struct ht_writer *writer) __attribute__((returns_nonnull));

/* Returns the one stored copy of these bytes, followed by a NUL. Equal bytes give equal pointers. */
const void *ht_intern(const void *bytes, size_t length) __attribute__((returns_nonnull));
const char *ht_intern_string(const char *string) __attribute__((returns_nonnull));

/* Returns a read-only copy of these bytes, which is often one that this thread made a short while ago. It
 * keeps no table that grows, as ht_intern must. */
const void *ht_share(const void *bytes, size_t length) __attribute__((returns_nonnull));

/* Frees all of the above. No other thread may be running. */
void ht_pool_release(void);

/* Counts the releases, for a cache that points into the pool. */
unsigned ht_pool_generation(void);

/* A growing array; zeroed is empty. Growing moves the items. */
#define HT_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }
#define HT_PUSH(list, ...)                                                                                 \
    ((list).items = (list).count < (list).capacity ? (list).items                                          \
                                                   : ht_grow((list).items, (list).count, &(list).capacity, \
                                                             sizeof(__typeof__(*(list).items))),           \
     (list).items[(list).count++] = (__VA_ARGS__))
#define HT_SORT(list, compare) ht_sort((list).items, (list).count, sizeof(__typeof__(*(list).items)), compare)
void *ht_grow(void *items, size_t count, size_t *capacity, size_t size) __attribute__((returns_nonnull));
void ht_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
#define HT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct ht_strings {
    const char **items;
    size_t count, capacity;
};

/* A hash table from two words, such as numbers or interned pointers, to a pointer. Zeroed is empty. One
 * thread at a time may change it. */
struct ht_map {
    struct ht_map_entry *entries;
    size_t count, capacity;
};

/* Returns where a key's value is kept, NULL at first. The pointer is valid until the next call. */
void **ht_map_at(struct ht_map *map, uint64_t key1, uint64_t key2);
void *ht_map_get(const struct ht_map *map, uint64_t key1, uint64_t key2);

#endif
