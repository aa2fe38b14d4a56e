/* The names of kernels, and of those in graphs. A name is the driver's own string, which lasts until its
 * module is unloaded, so only ht_peek may read it. Slow path unless marked; `driver` is any function of the
 * driver. */
#ifndef HT_CUDA_KERNELS_H
#define HT_CUDA_KERNELS_H

#include "shim/base/json.h"

/* Hot path, except for a kernel that it has not seen. Returns NULL before CUDA 12.3. */
const char *ht_kernel_name(const void *driver, uintptr_t kernel);

/* After an unloading, a handle may come to mean another kernel. */
void ht_kernels_forget(void);

/* Learns the kernels of a graph that has just been instantiated as `executable`. */
void ht_graph_note(const void *driver, uintptr_t executable, uintptr_t graph);

/* Any context but the hot path. These write the ids of the names' definitions, as "kernels". */
void ht_json_kernel(struct ht_text *json, const char *name);
void ht_json_graph(struct ht_text *json, uintptr_t executable);

#endif
