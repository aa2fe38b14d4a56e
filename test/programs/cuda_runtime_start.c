/* Starts the real CUDA runtime, and prints what its first calls give. */
#include <cuda_runtime_api.h>
#include <stdio.h>

int main(void)
{
    static char buffer[4096];
    printf("%d\n", cudaHostRegister(buffer, sizeof buffer, 0)); /* FIRST_CALL */
    printf("%d\n", cudaDeviceSynchronize());
    printf("%d\n", cudaGetLastError());
    return 0;
}
