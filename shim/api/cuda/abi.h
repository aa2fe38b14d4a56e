/* The little of the driver's interface that the shim acts on. test/programs/cuda_types.c checks it against
 * cuda.h.
 */
#ifndef HT_CUDA_ABI_H
#define HT_CUDA_ABI_H

#include <stdint.h>

/* CUmemAllocationProp */
struct ht_cuda_allocation {
    uint32_t type, handle_types, location, location_id;
    uint64_t rest[2];
};

/* These and the one between them are on the host. */
enum { HT_CUDA_LOCATION_HOST = 2, HT_CUDA_LOCATION_NEAREST_HOST = 4 };

/* The start of CUlaunchConfig */
struct ht_cuda_launch_config {
    uint32_t dimensions[7];
    uintptr_t stream;
};

/* CUDA_KERNEL_NODE_PARAMS_v2 */
struct ht_cuda_kernel_node {
    uintptr_t function;
    uint32_t dimensions[7];
    uintptr_t parameters, extra, kernel, context;
};

enum { HT_CUDA_NODE_KERNEL = 0, HT_CUDA_NODE_GRAPH = 4, HT_CUDA_NODE_CONDITIONAL = 13 };
enum { HT_CUDA_STREAM_LEGACY = 1, HT_CUDA_STREAM_PER_THREAD = 2 };

/* Attributes of core dumps, and the flags that leave all memory out. */
enum {
    HT_CUDA_DUMP_ON_EXCEPTION = 1,
    HT_CUDA_DUMP_ON_REQUEST = 4,
    HT_CUDA_DUMP_FILE = 5,
    HT_CUDA_DUMP_PIPE = 6,
    HT_CUDA_DUMP_FLAGS = 7,
    HT_CUDA_DUMP_LIGHTWEIGHT = 0x2f,
};

#endif
