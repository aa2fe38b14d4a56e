#include "gpu_kernels.h"

static __device__ unsigned long long nanoseconds()
{
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void spin(int seconds)
{
    for (unsigned long long end = nanoseconds() + seconds * 1000000000ULL; nanoseconds() < end;)
        continue;
}

static __global__ void square(unsigned *numbers, int count)
{
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        numbers[i] *= numbers[i];
}

void gpu_spin(int seconds)
{
    spin<<<1, 1>>>(seconds);
}

void gpu_square(unsigned *on_gpu, int count)
{
    square<<<1, 256>>>(on_gpu, count);
}
