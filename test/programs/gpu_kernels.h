/* The kernels of the GPU tests, for programs in C. Each is only launched, on the default stream. */
#ifndef GPU_KERNELS_H
#define GPU_KERNELS_H

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ends by itself, so that no test can leave the GPU busy. */
void gpu_spin(int seconds);
void gpu_square(unsigned *on_gpu, int count);

#ifdef __cplusplus
}
#endif

#define MUST(call) must(call, #call)
static inline void must(int result, const char *call)
{
    if (result) {
        fprintf(stderr, "%s gave %d\n", call, result);
        exit(1);
    }
}

#endif
