/* Times CUDA calls for test/bench/gpu.py, and prints "NAME VARIANT NANOSECONDS" for each sample. Run with the
 * shim, it alternates between the wrapper and the driver's own function, so that drift affects both alike. */
#include "bench_burst.h"
#include "gpu_context.h"

#include <string.h>

#define BATCH 10000

static __typeof__(cuMemHostRegister) *pins[2];
static __typeof__(cuMemHostUnregister) *unpins[2];

static void *from_driver(const char *name, int wrapped)
{
    return from_library("libcuda.so.1", name, wrapped);
}

static void pin(int wrapped, void *pages, size_t size)
{
    MUST(pins[wrapped](pages, size, 0));
}

static void unpin(int wrapped, void *pages)
{
    MUST(unpins[wrapped](pages));
}

static void find_pins(void)
{
    for (int wrapped = 0; wrapped < 2; wrapped++) {
        pins[wrapped] = from_driver("cuMemHostRegister_v2", wrapped);
        unpins[wrapped] = from_driver("cuMemHostUnregister", wrapped);
    }
    MUST(pins[0] == pins[1]);
}

/* With no driver function, times the runtime's, which calls that one. */
static double time_batch(CUresult (*call)(CUcontext))
{
    CUcontext context;
    MUST(cuCtxGetCurrent(&context));

    double began = now();
    for (int i = 0; i < BATCH; i++)
        MUST(call ? (int)call(context) : (int)cudaDeviceSynchronize());
    return (now() - began) / BATCH;
}

/* In batches that fit the queue, so that the host's side alone is timed. */
static void time_launches(void)
{
    static const char code[] = ".version 7.0\n.target sm_75\n.address_size 64\n.entry empty() { ret; }";
    CUmodule module;
    CUfunction kernel;

    MUST(cuModuleLoadData(&module, code));
    MUST(cuModuleGetFunction(&kernel, module, "empty"));
    for (int i = 0; i < 2000; i++) {
        int wrapped = (i ^ i >> 1) & 1;
        __typeof__(cuLaunchKernel) *launch = from_driver("cuLaunchKernel", wrapped);
        double began = now();
        for (int k = 0; k < 200; k++)
            MUST(launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        printf("launch %s %f\n", variants[wrapped], (now() - began) / 200);
        MUST(cuStreamSynchronize(NULL));
    }
}

static void time_calls(void)
{
    void *page = map_touched(4096, MAP_PRIVATE);

    make_context();
    find_pins();
    for (int i = 0; i < 400; i++) {
        int wrapped = (i ^ i >> 1) & 1; /* ABBA */
        printf("driver_sync %s %f\n", variants[wrapped],
               time_batch(from_driver("cuCtxSynchronize_v2", wrapped)));
        if (wrapped)
            printf("runtime_sync shim %f\n", time_batch(NULL));
    }
    time_launches();
    for (int i = 0; i < 8000; i++) {
        int wrapped = (i ^ i >> 1) & 1;
        double began = now();
        pin(wrapped, page, 4096);
        printf("register %s %f\n", variants[wrapped], now() - began);
        unpin(wrapped, page);
    }
}

static void contend(int rank, pthread_barrier_t *barrier)
{
    make_context();
    find_pins();
    time_bursts(rank, barrier, 64 << 10, 250);
    time_bursts(rank, barrier, 64 << 20, 50);
}

int main(int argc, char **argv)
{
    if (strcmp(argv[argc - 1], "calls") != 0)
        return timed_burst(contend);
    time_calls();
    return 0;
}
