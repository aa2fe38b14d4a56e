#include "tools/hangtrap/base/ranks.h"

#include <string.h>

#define RANGES_WIDTH 32

/* Returns the index of the first rank that is not below this one. */
static size_t position(const struct ht_ranks *ranks, int rank)
{
    size_t low = 0;
    size_t high = ranks->count;
    if (high == 0 || ranks->items[high - 1] < rank)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranks->items[middle] < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ht_ranks_has(const struct ht_ranks *ranks, int rank)
{
    size_t at = position(ranks, rank);
    return at < ranks->count && ranks->items[at] == rank;
}

void ht_ranks_add(struct ht_ranks *ranks, int rank)
{
    size_t at = position(ranks, rank);
    if (at < ranks->count && ranks->items[at] == rank)
        return;
    HT_PUSH(*ranks, rank);
    memmove(ranks->items + at + 1, ranks->items + at, (ranks->count - 1 - at) * sizeof(int));
    ranks->items[at] = rank;
}

static int by_number(const void *a, const void *b)
{
    return HT_COMPARE(*(const int *)a, *(const int *)b);
}

void ht_ranks_settle(struct ht_ranks *ranks)
{
    size_t kept = 0;
    HT_SORT(*ranks, by_number);
    for (size_t i = 0; i < ranks->count; i++)
        if (kept == 0 || ranks->items[kept - 1] != ranks->items[i])
            ranks->items[kept++] = ranks->items[i];
    ranks->count = kept;
}

int ht_ranks_compare(const struct ht_ranks *a, const struct ht_ranks *b)
{
    return a->count != b->count ? HT_COMPARE(b->count, a->count) : HT_COMPARE(a->items[0], b->items[0]);
}

const char *ht_ranges(const struct ht_ranks *ranks, size_t width)
{
    struct ht_writer writer;
    FILE *out = ht_writer_open(&writer);
    size_t length = 0;

    for (size_t i = 0; i < ranks->count; i++) {
        size_t first = i;
        while (i + 1 < ranks->count && ranks->items[i + 1] - 1 == ranks->items[i])
            i++;
        char range[32];
        HT_FORMAT(range, i > first ? "%s%d-%d" : "%s%d", first ? "," : "", ranks->items[first],
                  ranks->items[i]);
        length += strlen(range);
        if (width && first && length > width) {
            fputs(",...", out);
            break;
        }
        fputs(range, out);
    }
    return ht_writer_close(&writer);
}

const char *ht_ranks_text(const struct ht_ranks *ranks)
{
    const char *ranges = ht_ranges(ranks, RANGES_WIDTH);
    if (ranks->count == 0)
        return "no rank";
    if (ranks->count > 8 || strchr(ranges, '.'))
        return ht_sprintf("%zu ranks (%s)", ranks->count, ranges);
    return ht_sprintf("rank%s %s", ranks->count == 1 ? "" : "s", ranges);
}
