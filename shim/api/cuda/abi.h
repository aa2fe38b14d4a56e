/* The one structure of the driver that the shim reads. test/programs/cuda_types.c checks it against cuda.h.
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

#endif
