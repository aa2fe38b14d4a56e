#include "shim/watch/memory.h"

#include "common/text.h"
#include "shim/base/system.h"
#include "shim/state/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define ROOT "/sys/fs/cgroup"

struct cgroup {
    char directory[1100];
    bool legacy; /* version 1 */
};

static bool find_cgroup(char *line, void *context)
{
    struct cgroup *cgroup = context;
    const char *legacy = strstr(line, ":memory:");

    if (legacy)
        HT_FORMAT(cgroup->directory, ROOT "/memory%s", legacy + strlen(":memory:"));
    else if (strncmp(line, "0::", 3) == 0)
        HT_FORMAT(cgroup->directory, ROOT "%s", line + 3);
    cgroup->legacy = legacy;
    return !legacy;
}

/* Returns the tightest limit on the process's cgroup and those above it, or UINT64_MAX. Schedulers limit the
 * job, and give each task a cgroup below that; so in version 2, whose counts take in all below, it gives the
 * limited one. */
static uint64_t read_cgroup(struct cgroup *cgroup)
{
    uint64_t tightest = UINT64_MAX;
    char path[sizeof cgroup->directory + 32], text[32];

    *cgroup = (struct cgroup){0};
    ht_each_line("/proc/thread-self/cgroup", find_cgroup, cgroup);
    for (struct cgroup above = *cgroup; strlen(above.directory) >= strlen(ROOT);
         *strrchr(above.directory, '/') = '\0') {
        HT_FORMAT(path, "%s/memory.%s", above.directory, above.legacy ? "limit_in_bytes" : "max");
        uint64_t limit = ht_read_file(path, text, sizeof text) > 0 ? strtoull(text, NULL, 10) : 0;
        if (limit && limit < tightest && !above.legacy)
            *cgroup = above;
        tightest = limit && limit < tightest ? limit : tightest;
    }
    return tightest;
}

long ht_oom_kills(void)
{
    struct cgroup cgroup;
    char path[sizeof cgroup.directory + 32];

    read_cgroup(&cgroup);
    HT_FORMAT(path, "%s/memory.%s", cgroup.directory, cgroup.legacy ? "oom_control" : "events");
    return (long)ht_file_number(path, "oom_kill ", 10, (uint64_t)-1);
}

void ht_memory_publish(void)
{
    struct cgroup cgroup;
    struct sysinfo node;
    char text[64];

    if (!ht_process->memory_limit && sysinfo(&node) == 0) {
        uint64_t limit = read_cgroup(&cgroup), total = (uint64_t)node.totalram * node.mem_unit;
        ht_process->limited_by_cgroup = limit < total;
        ht_process->memory_limit = limit < total ? limit : total;
    }
    /* Unlike maps, this does not wait for the address space's lock. */
    if (ht_read_file("/proc/thread-self/statm", text, sizeof text) > 0)
        ht_process->resident = strtoull(text + strcspn(text, " "), NULL, 10) * (uint64_t)getpagesize();
}
