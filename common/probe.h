/* What /proc and /sys say about this node's adapters, GPU driver and limits. Nothing here allocates or calls
 * a driver, so the shim's writer thread and the command can both use it. */
#ifndef HT_PROBE_H
#define HT_PROBE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HT_PROBE_WORD 64
#define HT_MAX_PORTS 4
#define HT_FEW_MAPPINGS 64 /* a process this close to vm.max_map_count has run out */
#define HT_UNLIMITED INT64_C(-1)

/* A text that the kernel does not give is empty. */
struct ht_adapter {
    char name[HT_PROBE_WORD];   /* "mlx5_0" */
    char driver[HT_PROBE_WORD]; /* "mlx5_core"; software devices have none */
    char firmware[HT_PROBE_WORD];
    unsigned port_count;
    struct ht_port {
        unsigned number;
        char state[HT_PROBE_WORD]; /* "ACTIVE", "DOWN", ... */
        char rate[HT_PROBE_WORD];
        char link_layer[HT_PROBE_WORD];
    } ports[HT_MAX_PORTS];
};

/* Calls `visit` for each RDMA adapter, in order of name. Returns how many there are. */
unsigned ht_probe_adapters(void (*visit)(const struct ht_adapter *adapter, void *context), void *context);

/* Gives the version of NVIDIA's kernel module. Returns false if none is loaded. */
bool ht_probe_nvidia_version(char version[HT_PROBE_WORD]);

/* Returns the name of the loaded module that lets adapters reach GPU memory, or NULL. */
const char *ht_probe_peer_memory(void);

/* Returns this process's soft limit on a resource, or HT_UNLIMITED. */
int64_t ht_probe_limit(int resource);

/* Returns vm.max_map_count, or 0 if it is unknown. */
int64_t ht_probe_max_map_count(void);

/* Gives the size and free bytes of the file system that holds `path`. Returns false if there is none. */
bool ht_probe_space(const char *path, int64_t *size, int64_t *available);

/* Gives the file that `path` leads to, past all links. Returns false, and gives `path`, if there is none. */
bool ht_probe_real_path(const char *path, char *out, size_t size);

/* Returns the version in a library's file name, as "580.65.06" in "/lib/libcuda.so.580.65.06", or "". */
const char *ht_library_version(const char *path);

#endif
