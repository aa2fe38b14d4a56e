#include "tools/hangtrap/base/pool.h"

#include "tools/hangtrap/base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HT_POOL_EXACT /* a block for each item, so that a sanitizer sees every overrun */
#define BLOCK_SIZE 0
#else
#define BLOCK_SIZE ((size_t)1 << 20)
#endif
#define RECENT 2048
#define SHARED 65536 /* several times the arrays and objects that lie between two rounds in a host's log */
#define SHARDS 64    /* parts of the intern table, each with its own lock */

struct block {
    struct block *next;
    char data[];
};

struct interned {
    uint32_t hash, length;
    const char *bytes;
};

struct ht_map_entry {
    uint64_t key1, key2;
    void *value;
    bool used;
};

static struct block *blocks;
static __thread char *spare;
static __thread size_t spare_size;
static __thread struct interned recent[RECENT]; /* spares most look-ups the lock */
static __thread struct interned shared[SHARED];
static unsigned generation;

static struct shard {
    pthread_mutex_t lock;
    struct interned *entries;
    size_t count, capacity;
} __attribute__((aligned(128))) shards[SHARDS] = {[0 ... SHARDS - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};

static void *checked(void *memory)
{
    if (!memory) {
        fputs("hangtrap: out of memory\n", stderr);
        _Exit(HT_EXIT_ERROR);
    }
    return memory;
}

static char *new_block(size_t size)
{
    struct block *block = checked(calloc(1, sizeof *block + size));
    block->next = __atomic_exchange_n(&blocks, block, __ATOMIC_RELAXED);
    return block->data;
}

void *ht_alloc(size_t count, size_t size)
{
    if (__builtin_mul_overflow(count, size, &size) || size > SIZE_MAX / 2)
        checked(NULL);
    if (size + 1 > BLOCK_SIZE / 16)
        return new_block(size);
    size = (size + 7) & ~(size_t)7;
    if (size >= spare_size) {
        spare = new_block(BLOCK_SIZE);
        spare_size = BLOCK_SIZE;
    }
    spare += size;
    spare_size -= size;
    return spare - size;
}

void ht_pool_release(void)
{
    while (blocks) {
        struct block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
    spare_size = 0;
    generation++;
    memset(recent, 0, sizeof recent);
    memset(shared, 0, sizeof shared);
    for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
        free(shard->entries);
        shard->entries = NULL;
        shard->count = shard->capacity = 0;
    }
}

unsigned ht_pool_generation(void)
{
    return generation;
}

const char *ht_vsprintf(const char *format, va_list arguments)
{
    char *text;
    int length = vasprintf(&text, format, arguments);
    checked(length < 0 ? NULL : text);
    char *copy = memcpy(ht_alloc((size_t)length + 1, 1), text, (size_t)length);
    free(text);
    return copy;
}

const char *ht_sprintf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = ht_vsprintf(format, arguments);
    va_end(arguments);
    return text;
}

FILE *ht_writer_open(struct ht_writer *writer)
{
    writer->stream = checked(open_memstream(&writer->data, &writer->length));
    return writer->stream;
}

const char *ht_writer_close(struct ht_writer *writer)
{
    checked(fclose(writer->stream) == 0 ? writer->data : NULL);
    const char *text = ht_sprintf("%s", writer->data);
    free(writer->data);
    return text;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* A word at a time: ht_hash, which takes a byte, would dominate the reading of a large job. */
static uint64_t hash_bytes(const char *bytes, size_t length)
{
    uint64_t hash = HT_HASH_SEED + length;
    uint64_t word;
    for (; length >= sizeof word; length -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)bytes[length - 1];
    return mix(hash, word);
}

static void grow_shard(struct shard *shard)
{
    size_t capacity = shard->capacity ? 2 * shard->capacity : 64;
    struct interned *entries = checked(calloc(capacity, sizeof *entries));
    for (size_t i = 0; i < shard->capacity; i++) {
        if (!shard->entries[i].bytes)
            continue;
        size_t at = shard->entries[i].hash & (capacity - 1);
        while (entries[at].bytes)
            at = (at + 1) & (capacity - 1);
        entries[at] = shard->entries[i];
    }
    free(shard->entries);
    shard->entries = entries;
    shard->capacity = capacity;
}

static bool holds(const struct interned *entry, uint32_t hash, const void *bytes, size_t length)
{
    return entry->hash == hash && entry->length == length && memcmp(entry->bytes, bytes, length) == 0;
}

const void *ht_intern(const void *bytes, size_t length)
{
    uint64_t wide = hash_bytes(bytes, length);
    uint32_t hash = (uint32_t)wide;
    struct shard *shard = &shards[(wide >> 32) % SHARDS];

    struct interned *cached = &recent[hash % RECENT];
    if (cached->bytes && holds(cached, hash, bytes, length))
        return cached->bytes;
    pthread_mutex_lock(&shard->lock);
    if (4 * shard->count >= 3 * shard->capacity)
        grow_shard(shard);
    size_t at = hash & (shard->capacity - 1);
    while (shard->entries[at].bytes && !holds(&shard->entries[at], hash, bytes, length))
        at = (at + 1) & (shard->capacity - 1);
    if (!shard->entries[at].bytes) {
        shard->entries[at] =
            (struct interned){hash, (uint32_t)length, memcpy(ht_alloc(length + 1, 1), bytes, length)};
        shard->count++;
    }
    *cached = shard->entries[at];
    pthread_mutex_unlock(&shard->lock);
    return cached->bytes;
}

const char *ht_intern_string(const char *string)
{
    return ht_intern(string, strlen(string));
}

const void *ht_share(const void *bytes, size_t length)
{
    uint32_t hash = (uint32_t)hash_bytes(bytes, length);
    struct interned *cached = &shared[hash % SHARED];

    if (!cached->bytes || !holds(cached, hash, bytes, length))
        *cached = (struct interned){hash, (uint32_t)length, memcpy(ht_alloc(length, 1), bytes, length)};
    return cached->bytes;
}

void *ht_grow(void *items, size_t count, size_t *capacity, size_t size)
{
    *capacity = count ? 2 * count : size > 2 * sizeof(void *) ? 1 : 2;
    void *larger = ht_alloc(*capacity, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

void ht_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

static struct ht_map_entry *probe(const struct ht_map *map, uint64_t key1, uint64_t key2)
{
    for (size_t at = mix(mix(HT_HASH_SEED, key1), key2);; at++) {
        struct ht_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->used || (entry->key1 == key1 && entry->key2 == key2))
            return entry;
    }
}

void **ht_map_at(struct ht_map *map, uint64_t key1, uint64_t key2)
{
    if (4 * map->count >= 3 * map->capacity) {
        struct ht_map old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : 4;
        map->entries = HT_NEW(struct ht_map_entry, map->capacity);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.entries[i].used)
                *probe(map, old.entries[i].key1, old.entries[i].key2) = old.entries[i];
    }
    struct ht_map_entry *entry = probe(map, key1, key2);
    if (!entry->used) {
        *entry = (struct ht_map_entry){.key1 = key1, .key2 = key2, .used = true};
        map->count++;
    }
    return &entry->value;
}

void *ht_map_get(const struct ht_map *map, uint64_t key1, uint64_t key2)
{
    return map->capacity ? probe(map, key1, key2)->value : NULL;
}
