/* Launches a kernel by the route that the argument names, and waits for it. All kernels end by themselves. */
#include "gpu_kernels.h"

#include <string.h>

#define SECONDS 8

static __device__ __forceinline__ unsigned long long nanoseconds()
{
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void relax(volatile int *flag, int seconds)
{
    unsigned long long end = nanoseconds() + seconds * 1000000000ULL;
    while (!*flag && nanoseconds() < end) /* SPINS */
        continue;
}

__global__ void scatter(int *to, long stride)
{
    to[threadIdx.x * stride] = 1; /* FAULTS */
}

__global__ void finished(int *to)
{
    to[1] += 1;
}

static int *memory;
static cudaStream_t stream;

static void chevrons()
{
    relax<<<1, 1>>>(memory, SECONDS); /* chevrons */
}

static void cooperative()
{
    int seconds = SECONDS;
    void *values[] = {&memory, &seconds};
    MUST(cudaLaunchCooperativeKernel((void *)relax, 1, 1, values, 0, stream)); /* cooperative */
}

static void configured()
{
    cudaLaunchConfig_t config = {1, 1, 0, stream, NULL, 0};
    MUST(cudaLaunchKernelEx(&config, relax, memory, SECONDS)); /* configured */
}

static void replay(int seconds)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;

    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    relax<<<1, 1, 0, stream>>>(memory, seconds);
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&executable, graph));
    MUST(cudaGraphLaunch(executable, stream)); /* graph */
}

static void graph()
{
    replay(SECONDS);
}

static void healthy()
{
    replay(0);
}

static void full_queue()
{
    relax<<<1, 1>>>(memory, SECONDS); /* full_queue */
    for (int i = 0; i < 100000; i++)
        finished<<<1, 1>>>(memory);
}

static void illegal()
{
    scatter<<<1, 32>>>(memory, 1L << 32); /* illegal */
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)();
    } cases[] = {{"chevrons", chevrons}, {"cooperative", cooperative}, {"configured", configured},
                 {"graph", graph},       {"healthy", healthy},         {"full_queue", full_queue},
                 {"illegal", illegal}};

    MUST(cudaMalloc(&memory, 4096));
    MUST(cudaMemset(memory, 0, 4096));
    MUST(cudaStreamCreate(&stream));
    finished<<<1, 1>>>(memory);
    MUST(cudaDeviceSynchronize());
    for (const auto &one : cases)
        if (strcmp(argv[argc - 1], one.name) == 0)
            one.run();
    MUST(cudaDeviceSynchronize());
    puts("done");
    return 0;
}
