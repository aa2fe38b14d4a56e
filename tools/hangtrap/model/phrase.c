#include "tools/hangtrap/model/phrase.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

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

const char *ht_ranks_on_hosts(const struct ht_job *job, const struct ht_ranks *ranks)
{
    struct ht_strings names = {0};
    struct ht_map seen = {0};

    for (size_t i = 0; i < ranks->count; i++) {
        int rank = ranks->items[i];
        const struct ht_proc *process = rank >= 0 && rank < job->size ? job->ranks[rank] : NULL;
        if (!process)
            return ht_ranks_text(ranks);
        void **mark = ht_map_at(&seen, (uintptr_t)process->host, 0);
        if (!*mark)
            HT_PUSH(names, process->host->name);
        *mark = process->host;
    }
    if (names.count == 0)
        return ht_ranks_text(ranks);
    return ht_sprintf("%s on %s", ht_ranks_text(ranks),
                      names.count > 3 ? ht_plural(names.count, "host") : ht_join(&names, 3));
}

const char *ht_process_text(const struct ht_proc *process)
{
    return ht_sprintf("rank %d on %s", process->rank, process->host->name);
}

const char *ht_join(const struct ht_strings *strings, size_t limit)
{
    struct ht_writer writer;
    FILE *out = ht_writer_open(&writer);

    for (size_t i = 0; i < strings->count && i < limit; i++) {
        if (i > 0)
            fputs(i + 1 == strings->count ? " and " : ", ", out);
        fputs(strings->items[i], out);
    }
    if (strings->count > limit)
        fprintf(out, " and %zu more", strings->count - limit);
    return ht_writer_close(&writer);
}

const char *ht_duration(double seconds)
{
    if (!(seconds >= 0 && seconds < 1e15))
        seconds = 0;
    int64_t whole = (int64_t)(seconds + 0.5);
    if (seconds < 0.9995)
        return ht_sprintf("%.0fms", seconds * 1000);
    if (seconds < 9.95)
        return ht_sprintf("%.2gs", seconds);
    if (whole < 60)
        return ht_sprintf("%" PRId64 "s", whole);
    if (whole < 3600)
        return ht_sprintf("%dm%02ds", (int)(whole / 60), (int)(whole % 60));
    return ht_sprintf("%" PRId64 "h%02dm", whole / 3600, (int)(whole / 60 % 60));
}

const char *ht_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    if (bytes < 1024)
        return ht_plural(bytes, "byte");
    while (unit + 1 < HT_COUNT(units) && bytes >> (10 * (unit + 2)))
        unit++;
    double value = (double)bytes / (double)(UINT64_C(1) << (10 * (unit + 1)));
    return ht_sprintf(value < 100 ? "%.3g %s" : "%.0f %s", value, units[unit]);
}

const char *ht_plural(size_t count, const char *noun)
{
    bool sibilant = *noun && noun[strlen(noun) - 1] == 's';
    return ht_sprintf("%zu %s%s%s", count, noun, count != 1 && sibilant ? "e" : "", count != 1 ? "s" : "");
}

const char *ht_call_text(const struct ht_value *call)
{
    const struct ht_value *arguments = ht_get(call, "args");
    const char *name = ht_string(call, "name");
    return ht_length(arguments) ? ht_sprintf("%s(%s)", name, ht_show(arguments)) : name;
}

const char *ht_capital(const char *text)
{
    return *text ? ht_sprintf("%c%s", toupper((unsigned char)*text), text + 1) : text;
}

double ht_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

const char *ht_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

bool ht_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
