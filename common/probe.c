#include "common/probe.h"

#include "common/task.h"
#include "common/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include <unistd.h>

#define ADAPTERS "/sys/class/infiniband"
enum { SHORT_PATH = 192 };

/* Gives the first line of a file. Returns false, with an empty line, if there is none. */
static bool read_line(const char *path, char *line, size_t size)
{
    ht_read_file(path, line, size);
    line[strcspn(line, "\n")] = '\0';
    return line[0] != '\0';
}

struct successor {
    const char *after;
    char name[HT_PROBE_WORD];
};

static bool take_if_next(const char *name, void *context)
{
    struct successor *next = context;

    if (strlen(name) < sizeof next->name && strcmp(name, next->after) > 0 &&
        (!next->name[0] || strcmp(name, next->name) < 0))
        HT_FORMAT(next->name, "%s", name);
    return true;
}

/* Replaces `name` by the adapter's name that follows it. Sorting so needs no memory, and makes equal nodes
 * give equal lists. */
static bool next_adapter(char name[HT_PROBE_WORD])
{
    struct successor next = {name, ""};

    ht_each_entry(ADAPTERS, take_if_next, &next);
    memcpy(name, next.name, sizeof next.name);
    return name[0] != '\0';
}

static bool read_port(const char *adapter, int number, struct ht_port *port)
{
    char path[SHORT_PATH], state[HT_PROBE_WORD];

    if (!read_line(HT_FORMAT(path, ADAPTERS "/%s/ports/%d/state", adapter, number), state, sizeof state))
        return false;
    port->number = (unsigned)number;
    HT_FORMAT(port->state, "%s", state + strspn(state, "0123456789: ")); /* "4: ACTIVE" */
    read_line(HT_FORMAT(path, ADAPTERS "/%s/ports/%d/rate", adapter, number), port->rate, sizeof port->rate);
    read_line(HT_FORMAT(path, ADAPTERS "/%s/ports/%d/link_layer", adapter, number), port->link_layer,
              sizeof port->link_layer);
    return true;
}

unsigned ht_probe_adapters(void (*visit)(const struct ht_adapter *adapter, void *context), void *context)
{
    struct ht_adapter adapter = {.name = ""};
    unsigned count = 0;

    for (; next_adapter(adapter.name); count++) {
        char path[SHORT_PATH], driver[SHORT_PATH] = "";

        HT_FORMAT(path, ADAPTERS "/%s/device/driver", adapter.name);
        HT_FORMAT(adapter.driver, "%s",
                  readlink(path, driver, sizeof driver - 1) > 0 ? basename(driver) : "");
        read_line(HT_FORMAT(path, ADAPTERS "/%s/fw_ver", adapter.name), adapter.firmware,
                  sizeof adapter.firmware);
        adapter.port_count = 0;
        while (adapter.port_count < HT_MAX_PORTS &&
               read_port(adapter.name, (int)adapter.port_count + 1, &adapter.ports[adapter.port_count]))
            adapter.port_count++;
        visit(&adapter, context);
    }
    return count;
}

bool ht_probe_nvidia_version(char version[HT_PROBE_WORD])
{
    char line[256];

    if (read_line("/sys/module/nvidia/version", version, HT_PROBE_WORD))
        return true;

    /* Containers may hide /sys/module. The words around the version differ between the two modules. */
    read_line("/proc/driver/nvidia/version", line, sizeof line);
    for (const char *word = line; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (strspn(word, "0123456789.") == length && memchr(word, '.', length)) {
            struct ht_text text = ht_text_in(version, HT_PROBE_WORD);
            ht_text_bytes(&text, word, length);
            return true;
        }
        word += length;
    }
    return false;
}

const char *ht_probe_peer_memory(void)
{
    /* A module of any name may also register with the RDMA stack, as one of the last two. */
    static const char *const signs[] = {"/sys/module/nvidia_peermem", "/sys/module/nv_peer_mem",
                                        "/sys/module/efa_nv_peermem", "/sys/kernel/mm/memory_peers/nv_mem",
                                        "/sys/kernel/mm/memory_peers/nv_mem_nc"};

    for (size_t i = 0; i < HT_COUNT(signs); i++)
        if (access(signs[i], F_OK) == 0)
            return basename(signs[i]);
    return NULL;
}

int64_t ht_probe_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX ? HT_UNLIMITED
                                                                          : (int64_t)limit.rlim_cur;
}

int64_t ht_probe_max_map_count(void)
{
    char line[HT_PROBE_WORD];
    return read_line("/proc/sys/vm/max_map_count", line, sizeof line) ? strtoll(line, NULL, 10) : 0;
}

bool ht_probe_space(const char *path, int64_t *size, int64_t *available)
{
    struct statvfs space;

    if (statvfs(path, &space) != 0)
        return false;
    *size = (int64_t)(space.f_blocks * space.f_frsize);
    *available = (int64_t)(space.f_bavail * space.f_frsize);
    return true;
}

bool ht_probe_real_path(const char *path, char *out, size_t size)
{
    char link[SHORT_PATH];
    int file = open(path, O_PATH | O_CLOEXEC);
    ssize_t length = -1;

    if (file >= 0) {
        /* Not /proc/self: the calling thread may have a descriptor table of its own. */
        length = readlink(HT_FORMAT(link, "/proc/thread-self/fd/%d", file), out, size - 1);
        close(file);
    }
    if (length > 0)
        out[length] = '\0';
    else
        ht_format(out, size, "%s", path);
    return length > 0;
}

const char *ht_library_version(const char *path)
{
    const char *suffix = strstr(basename(path), ".so.");
    return suffix ? suffix + strlen(".so.") : "";
}
