/* Compiles only if each CUDA wrapper has the type that the toolkit's headers give its function. With
 * SHIM_TYPES it prints the parameters' sizes as the test driver has them, and otherwise as the toolkit does.
 */
#include "shim/api/cuda/abi.h"
#include "shim/api/cuda/errors.h"

#include <stddef.h>
#include <stdio.h>

#ifdef SHIM_TYPES
#include "test/programs/cuda_types.h"
#else
#define __CUDA_API_VERSION_INTERNAL /* NOLINT: declares every variant under its own name */
#include <cuda.h>
#include <cuda_runtime_api.h>

/* The wrappers return unsigned, which is compatible with both CUresult and cudaError_t. */
#define HT_CALL(name, class, manner, role, parameters, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), unsigned parameters), #name); /* NOLINT */
#include "shim/api/cuda/calls.def"

#define SAME_NUMBER(name, code) _Static_assert(CUDA_ERROR_##name == (code), #name);
HT_CUDA_ERRORS(SAME_NUMBER)

_Static_assert(sizeof(struct ht_cuda_allocation) == sizeof(CUmemAllocationProp) &&
                   offsetof(struct ht_cuda_allocation, location) ==
                       offsetof(CUmemAllocationProp, location.type),
               "CUmemAllocationProp");
_Static_assert(offsetof(struct ht_cuda_launch_config, stream) == offsetof(CUlaunchConfig, hStream),
               "hStream");
_Static_assert(sizeof(struct ht_cuda_kernel_node) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2) &&
                   offsetof(struct ht_cuda_kernel_node, kernel) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kern),
               "CUDA_KERNEL_NODE_PARAMS_v2");

#define SAME(ours, real) _Static_assert((int)HT_CUDA_##ours == (int)CU_##real, #real)
SAME(NODE_KERNEL, GRAPH_NODE_TYPE_KERNEL);
SAME(NODE_GRAPH, GRAPH_NODE_TYPE_GRAPH);
SAME(NODE_CONDITIONAL, GRAPH_NODE_TYPE_CONDITIONAL);
SAME(DUMP_ON_EXCEPTION, COREDUMP_ENABLE_ON_EXCEPTION);
SAME(DUMP_ON_REQUEST, COREDUMP_ENABLE_USER_TRIGGER);
SAME(DUMP_FILE, COREDUMP_FILE);
SAME(DUMP_PIPE, COREDUMP_PIPE);
SAME(DUMP_FLAGS, COREDUMP_GENERATION_FLAGS);
SAME(DUMP_LIGHTWEIGHT, COREDUMP_LIGHTWEIGHT_FLAGS);
_Static_assert((int)HT_CUDA_LOCATION_HOST == (int)CU_MEM_LOCATION_TYPE_HOST &&
                   (int)HT_CUDA_LOCATION_NEAREST_HOST == (int)CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT,
               "CUmemLocationType");
#endif

int main(void)
{
    /* All other parameters are plain C types or pointers. */
    printf("%zu %zu %zu %zu %zu\n", sizeof(CUresult), sizeof(CUdevice), sizeof(CUdeviceptr),
           sizeof(cuuint64_t), sizeof(CUmemGenericAllocationHandle));
    printf("%zu %zu %zu %zu %zu\n", sizeof(CUcontext), sizeof(CUstream), sizeof(CUevent), sizeof(CUarray),
           sizeof(CUmemoryPool));
    return 0;
}
