#include "tools/hangtrap/base/strings.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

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

const char *ht_capital(const char *text)
{
    return *text ? ht_sprintf("%c%s", toupper((unsigned char)*text), text + 1) : text;
}

const char *ht_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}
