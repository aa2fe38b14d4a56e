/* The checks of this node's limits, drivers and libraries. What is missing is a fault only where the hardware
 * that needs it is present. */
#include "common/probe.h"
#include "tools/hangtrap/commands/check.h"
#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/model/phrase.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#define SMALL (INT64_C(64) << 20) /* Docker's /dev/shm, and above the usual defaults for memlock */

enum { CUDA_STUB = 34, CUDA_NO_DEVICE = 100 };

static void ignore_adapter(const struct ht_adapter *adapter, void *context)
{
    (void)adapter, (void)context;
}

static bool has_adapter(void)
{
    return ht_probe_adapters(ignore_adapter, NULL) > 0;
}

static bool has_gpu(void)
{
    char version[HT_PROBE_WORD];
    return ht_probe_nvidia_version(version);
}

/* Loads a library as a job would, and gives the file that it came from. */
static void *load(const char *soname, char path[PATH_MAX])
{
    void *library = dlopen(soname, RTLD_LAZY);
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return NULL;
    ht_probe_real_path(map->l_name, path, PATH_MAX);
    return library;
}

/* Returns 0, or the error that kept a new file in the directory from taking a byte. */
static int try_writing(const char *directory)
{
    char *name = (char *)ht_sprintf("%s/.hangtrap-doctor-XXXXXX", directory);
    int file = mkstemp(name);
    if (file < 0)
        return errno;
    int error = write(file, "\n", 1) == 1 && fsync(file) == 0 ? 0 : errno;
    close(file);
    unlink(name);
    return error;
}

static void refuse_setting(const char *message, void *count)
{
    ht_observe(HT_WARNING, "%s", message);
    ++*(int *)count;
}

void ht_check_settings(const struct ht_settings *settings)
{
    struct ht_settings again;
    int refused = 0;
    ht_settings_load(&again, environ, refuse_setting, &refused);
    if (settings->disable)
        ht_observe(HT_WARNING, "HANGTRAP_DISABLE is on, so jobs started from here are not watched");
    else if (!refused)
        ht_observe(HT_SOUND, "all valid; the action on a stall is %s", ht_action_name(settings->action));
}

void ht_check_memlock(const struct ht_settings *settings)
{
    (void)settings;
    int64_t limit = ht_probe_limit(RLIMIT_MEMLOCK);
    if (limit == HT_UNLIMITED)
        ht_observe(HT_SOUND, "unlimited");
    else if (!has_adapter())
        ht_observe(HT_SOUND, "%s, which matters only with an RDMA adapter", ht_bytes(limit));
    else
        ht_observe(limit <= SMALL ? HT_BROKEN : HT_WARNING,
                   "%s: registrations past that fail; use 'ulimit -l unlimited', or LimitMEMLOCK=infinity "
                   "for the launcher's daemon",
                   ht_bytes(limit));
}

void ht_check_shared_memory(const struct ht_settings *settings)
{
    (void)settings;
    int64_t size, available;
    int error = try_writing("/dev/shm");
    if (error || !ht_probe_space("/dev/shm", &size, &available))
        ht_observe(HT_BROKEN, "cannot write there: %s; MPI needs it, and so do ranks to see their neighbours",
                   strerror(error ? error : errno));
    else if (size && available <= SMALL)
        ht_observe(HT_WARNING, "only %s free of %s: ranks get SIGBUS when it fills; clear or enlarge it",
                   ht_bytes(available), ht_bytes(size));
    else
        ht_observe(HT_SOUND, "%s free", size ? ht_bytes(available) : "all memory");
}

void ht_check_libcuda(const struct ht_settings *settings)
{
    (void)settings;
    char path[PATH_MAX], kernel[HT_PROBE_WORD];
    bool gpu = ht_probe_nvidia_version(kernel);
    void *library = load("libcuda.so.1", path);
    if (!library) {
        if (gpu)
            ht_observe(HT_BROKEN, "kernel module %s is loaded, but %s", kernel, dlerror());
        else
            ht_observe(HT_ABSENT, "no NVIDIA driver");
        return;
    }

    /* Said first, because cuInit may never return. A forward-compatible libcuda differs and works. */
    const char *version = ht_library_version(path);
    if (gpu && strchr(version, '.') && strcmp(version, kernel) != 0)
        ht_observe(HT_WARNING, "%s does not match kernel module %s; check LD_LIBRARY_PATH", path, kernel);

    int (*init)(unsigned) = (int (*)(unsigned))dlsym(library, "cuInit");
    int result = init ? init(0) : CUDA_STUB;
    if (result == CUDA_STUB)
        ht_observe(gpu ? HT_BROKEN : HT_WARNING,
                   "%s is the toolkit's stub; take its directory out of the library search path", path);
    else if (!gpu && result)
        ht_observe(HT_ABSENT, "%s, but no kernel module", path);
    else if (result == CUDA_NO_DEVICE)
        ht_observe(HT_WARNING, "%s sees no GPU; check CUDA_VISIBLE_DEVICES and the allocation", path);
    else if (result)
        ht_observe(HT_BROKEN, "cuInit fails with error %d in %s; kernel module %s", result, path, kernel);
    else
        ht_observe(HT_SOUND, "%s starts; kernel module %s", path, gpu ? kernel : "unknown");
}

static void check_adapter(const struct ht_adapter *adapter, void *any_active)
{
    const char *driver = adapter->driver[0] ? adapter->driver : "software";
    for (const struct ht_port *port = adapter->ports; port < adapter->ports + adapter->port_count; port++) {
        bool active = strcmp(port->state, "ACTIVE") == 0;
        *(bool *)any_active |= active;
        ht_observe(active ? HT_SOUND : HT_ABSENT, "%s port %u (%s, %s) is %s, %s", adapter->name,
                   port->number, driver, port->link_layer, port->state, port->rate);
    }
    if (strstr(driver, "qib") || strstr(driver, "hfi1"))
        ht_observe(HT_WARNING, "%s is made for PSM, and MPIs hang on it over verbs; use their PSM channel",
                   adapter->name);
}

void ht_check_adapters(const struct ht_settings *settings)
{
    (void)settings;
    bool any_active = false;
    if (!ht_probe_adapters(check_adapter, &any_active))
        ht_observe(HT_ABSENT, "no RDMA adapter");
    else if (!any_active)
        ht_observe(HT_BROKEN, "no port is active; check the cable and the subnet manager");
}

void ht_check_peer_memory(const struct ht_settings *settings)
{
    (void)settings;
    const char *module = ht_probe_peer_memory();
    if (module)
        ht_observe(HT_SOUND, "%s is loaded", module);
    else if (has_gpu() && has_adapter())
        ht_observe(HT_WARNING,
                   "adapters reach GPU memory only through dmabuf; else 'modprobe nvidia-peermem'");
    else
        ht_observe(HT_ABSENT, "needed only with both a GPU and an adapter");
}

void ht_check_ucx(const struct ht_settings *settings)
{
    (void)settings;
    char path[PATH_MAX];
    void *library = load("libucp.so.0", path);
    const char *(*version)(void) = library ? dlsym(library, "ucp_get_version_string") : NULL;
    if (!version) {
        ht_observe(HT_ABSENT, "not on the library search path; an MPI may bring its own");
        return;
    }

    const char *directory = dirname(path), *modules = getenv("UCX_MODULE_DIR"), *allowed = getenv("UCX_TLS");
    const char *ucx = ht_sprintf("%s in %s", version(), directory);
    bool cuda = access(ht_sprintf("%s/ucx/libuct_cuda.so.0", directory), R_OK) == 0 ||
                (modules && access(ht_sprintf("%s/libuct_cuda.so.0", modules), R_OK) == 0);
    if (!has_gpu())
        ht_observe(HT_SOUND, "%s, %s CUDA support", ucx, cuda ? "with" : "without");
    else if (!cuda)
        ht_observe(HT_WARNING, "%s has no CUDA support: a GPU buffer given to it crashes the rank", ucx);
    else if (allowed && ht_lacks_cuda_copy(allowed))
        ht_observe(HT_WARNING, "UCX_TLS=%s leaves out cuda_copy: a GPU buffer crashes the rank", allowed);
    else
        ht_observe(HT_SOUND, "%s, with CUDA support", ucx);
}

void ht_check_unwinder(const struct ht_settings *settings)
{
    (void)settings;
    char path[PATH_MAX];
    if (load("libunwind.so.8", path))
        ht_observe(HT_SOUND, "%s", path);
    else
        ht_observe(HT_WARNING,
                   "no libunwind.so.8; libgcc's unwinder is used, and sees less of sleeping threads");
}

void ht_check_log_directory(const struct ht_settings *settings)
{
    /* The library creates what is missing, so the nearest ancestor decides. */
    char *directory = (char *)ht_sprintf("%s", settings->dir);
    while (access(directory, F_OK) != 0 && errno == ENOENT && strlen(directory) > 1)
        directory = dirname(directory);

    struct statfs system;
    int error = try_writing(directory);
    if (error)
        ht_observe(HT_BROKEN, "cannot write in %s: %s; set HANGTRAP_DIR", directory, strerror(error));
    else if (statfs(directory, &system) == 0 && system.f_type == TMPFS_MAGIC)
        ht_observe(HT_WARNING, "%s is in this node's memory; a job on several hosts needs a shared directory",
                   settings->dir);
    else
        ht_observe(HT_SOUND, "%s can be written; all hosts of a job must share it", settings->dir);
}
