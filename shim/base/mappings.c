#include "shim/base/mappings.h"

#include "common/probe.h"
#include "shim/base/system.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#define MAX_SHOWN 4

struct search {
    struct ht_text *json;
    uintptr_t first, last;
    int shown, count;
};

static char *next_field(char **rest)
{
    char *field = *rest, *end = field + strcspn(field, " ");
    *rest = end + strspn(end, " ");
    *end = '\0';
    return field;
}

/* The file may be unlinked, as shared-memory segments usually are, so this asks about its directory. */
static void describe_file_system(struct ht_text *json, char *path)
{
    struct statfs system;
    char *slash = strrchr(path, '/');

    if (slash == path) /* such as /dev/zero's stand-ins, /SYSV... and /memfd:... */
        return;
    *slash = '\0';
    if (strcmp(path, "/dev") == 0 || statfs(path, &system) != 0)
        return;
    ht_json_bool(json, "tmpfs", system.f_type == TMPFS_MAGIC);
    if (system.f_blocks)
        ht_json_int(json, "free", (int64_t)system.f_bavail * system.f_bsize);
}

static bool visit(char *line, void *context)
{
    struct search *search = context;
    char *rest;
    uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + (*rest == '-'), &rest, 16);

    search->count++;
    if (start > search->last || end <= search->first || search->shown == MAX_SHOWN)
        return true;
    search->shown++;
    next_field(&rest);
    ht_json_object(search->json, NULL);
    ht_json_hex(search->json, "start", start);
    ht_json_hex(search->json, "end", end);
    ht_json_string(search->json, "permissions", next_field(&rest));
    for (int skipped = 0; skipped < 3; skipped++) /* offset, device and inode */
        next_field(&rest);
    ht_json_string(search->json, "path", rest);
    if (rest[0] == '/')
        describe_file_system(search->json, rest);
    ht_json_end_object(search->json);
    return true;
}

void ht_json_mappings(struct ht_text *json, uintptr_t address, size_t length)
{
    uintptr_t last = address + (length ? length - 1 : 0);
    struct search search = {json, address, last < address ? UINTPTR_MAX : last, 0, 0};

    ht_json_array(json, "mappings");
    ht_each_line("/proc/thread-self/maps", visit, &search);
    ht_json_end_array(json);
    ht_json_int(json, "map_count", search.count);
}

static bool count_line(char *line __attribute__((unused)), void *count)
{
    ++*(int64_t *)count;
    return true;
}

bool ht_mappings_are_spent(void)
{
    int64_t count = 0, limit = ht_probe_max_map_count();

    ht_each_line("/proc/self/maps", count_line, &count);
    return limit > HT_FEW_MAPPINGS && count >= limit - HT_FEW_MAPPINGS;
}
