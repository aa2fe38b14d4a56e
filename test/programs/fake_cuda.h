/* The test driver's functions: every CUDA row of the table of calls, and a few that are not watched. */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include "test/programs/cuda_types.h"

#define HT_CALL(name, class, manner, role, parameters, ...) CUresult name parameters;
#include "shim/api/cuda/calls.def"
#undef HT_CALL

CUresult cuCtxGetDevice(CUdevice *gpu);
CUresult cuDeviceGetPCIBusId(char *bus, int size, CUdevice gpu);
CUresult cuDriverGetVersion(int *version);

/* Of the test runtime, fake_cudart.c. */
CUresult cudaGetLastError(void);
CUresult cudaRuntimeGetVersion(int *version);

#endif
