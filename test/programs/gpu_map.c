/* usage: gpu_map device|host
 * Maps memory that lies there, gives nobody access to it, and reads it. */
#include "gpu_context.h"

#include <string.h>

int main(int argc, char **argv)
{
    CUmemAllocationProp wish = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address;
    size_t size = 2 << 20;

    if (strcmp(argv[argc - 1], "host") == 0)
        wish.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
    make_context();
    MUST(cuMemCreate(&memory, size, &wish, 0));
    MUST(cuMemAddressReserve(&address, size, 0, 0, 0));
    MUST(cuMemMap(address, size, 0, memory, 0));
    return *(volatile char *)address;
}
