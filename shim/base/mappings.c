#include "shim/base/mappings.h"

#include "common/probe.h"
#include "shim/base/system.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#define MAX_SHOWN 4

struct listing {
    bool (*visit)(const struct ht_mapping *mapping, void *context);
    void *context;
};

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
static bool parse_mapping(char *line, void *context)
{
    const struct listing *listing = context;
    struct ht_mapping mapping = {.start = strtoul(line, &line, 16)};

    mapping.end = strtoul(line + (*line == '-'), &line, 16);
    HT_FORMAT(mapping.permissions, "%s", line + (*line == ' '));
    line += strcspn(line, ":");
    mapping.has_file = strtoul(line + strcspn(line, " "), &line, 10);
    mapping.path = line + strspn(line, " ");
    return listing->visit(&mapping, listing->context);
}

void ht_each_mapping(bool (*visit)(const struct ht_mapping *mapping, void *context), void *context)
{
    ht_each_line("/proc/thread-self/maps", parse_mapping, &(struct listing){visit, context});
}

struct search {
    struct ht_text *json;
    uintptr_t first, last;
    int shown, count;
};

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

static bool add_mapping(const struct ht_mapping *mapping, void *context)
{
    struct search *search = context;

    search->count++;
    if (mapping->start > search->last || mapping->end <= search->first || search->shown == MAX_SHOWN)
        return true;
    search->shown++;
    ht_json_object(search->json, NULL);
    ht_json_hex(search->json, "start", mapping->start);
    ht_json_hex(search->json, "end", mapping->end);
    ht_json_string(search->json, "permissions", mapping->permissions);
    ht_json_string(search->json, "path", mapping->path);
    if (mapping->path[0] == '/')
        describe_file_system(search->json, mapping->path);
    ht_json_end_object(search->json);
    return true;
}

void ht_json_mappings(struct ht_text *json, uintptr_t address, size_t length)
{
    uintptr_t last = address + (length ? length - 1 : 0);
    struct search search = {json, address, last < address ? UINTPTR_MAX : last, 0, 0};

    ht_json_array(json, "mappings");
    ht_each_mapping(add_mapping, &search);
    ht_json_end_array(json);
    ht_json_int(json, "map_count", search.count);
}

bool ht_mappings_are_spent(void)
{
    struct search none = {.first = UINTPTR_MAX};
    int64_t limit = ht_probe_max_map_count();

    ht_each_mapping(add_mapping, &none);
    return limit > HT_FEW_MAPPINGS && none.count >= limit - HT_FEW_MAPPINGS;
}
