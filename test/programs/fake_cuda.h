/* The test driver's functions: every CUDA row of the table of calls, and a few that are not watched. */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include "test/programs/cuda_types.h"

#define HT_CALL(name, class, manner, role, parameters, ...) CUresult name parameters;
#include "shim/api/cuda/calls.def"
#undef HT_CALL

/* The 256 streams and events from this one up never have work to wait for. */
#define FAKE_CUDA_COMPLETE ((uintptr_t)0xc000)

#define FAKE_CUDA_CAPTURING ((CUstream)0xca00)

/* Of fake_cuda_work.c. Does nothing unless dumps have been turned on. */
void fake_cuda_dump(void);

CUresult cuCtxGetDevice(CUdevice *gpu);
CUresult cuDeviceGetPCIBusId(char *bus, int size, CUdevice gpu);
CUresult cuDriverGetVersion(int *version);
CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *length, CUdeviceptr address);

/* In the test driver, an allocation's handle is its CUmemLocationType. */
CUresult cuMemGetAllocationPropertiesFromHandle(void *properties, CUmemGenericAllocationHandle allocation);

/* Of the test runtime, fake_cudart.c. */
CUresult cudaFree(void *memory);
CUresult cudaGetLastError(void);
CUresult cudaGetSymbolSize(size_t *size, const void *symbol);
CUresult cudaMalloc(void **out, size_t length);
CUresult cudaRuntimeGetVersion(int *version);

#endif
