/* Gives the calling thread the primary context of the first GPU. */
#ifndef GPU_CONTEXT_H
#define GPU_CONTEXT_H

#include "gpu_kernels.h"

#include <cuda.h>

static inline void make_context(void)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
}

#endif
