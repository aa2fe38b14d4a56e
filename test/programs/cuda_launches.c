/* Launches kernels on the test driver as its argument says, and then waits for the GPU. */
#include "test/programs/fake_cuda.h"

#include "shim/api/cuda/abi.h"

#include <stdio.h>
#include <string.h>

#define RELAX "_Z5relaxPVii"
#define SCATTER "_Z7scatterPil"
#define ONE ((CUstream)0x1000)
#define OTHER ((CUstream)0x2000)

/* Stands for the runtime, which lies between the program's line and the driver. */
static __attribute__((noinline)) void cudaLaunchKernel(const char *kernel, CUstream stream)
{
    cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static void routes(void)
{
    static const char *const nodes[] = {"first_node", "second_node", "first_node", NULL};
    struct ht_cuda_launch_config config = {.stream = (uintptr_t)ONE};
    CUfunction together = (CUfunction) "cooperative";
    CUgraphExec graph;

    cuLaunchKernelEx((CUlaunchConfig *)&config, (CUfunction) "configured", NULL, NULL); /* CONFIGURED */
    cuLaunchCooperativeKernel_ptsz(together, 1, 1, 1, 1, 1, 1, 0, NULL, NULL);          /* COOPERATIVE */
    cuStreamBeginCapture_v2(FAKE_CUDA_CAPTURING, 0);
    cudaLaunchKernel("captured", FAKE_CUDA_CAPTURING);
    cuGraphInstantiateWithFlags(&graph, (CUgraph)nodes, 0);
    cuGraphLaunch(graph, OTHER); /* GRAPH */
}

static void loop(void)
{
    cudaLaunchKernel("finished", OTHER);
    cudaLaunchKernel(RELAX, ONE); /* ONCE */
    cuStreamSynchronize(OTHER);
    for (int i = 0; i < 1000; i++) {
        cudaLaunchKernel(SCATTER, ONE); /* FIRST */
        cudaLaunchKernel(SCATTER, ONE); /* SECOND */
    }
}

static void many(void)
{
    static char names[100][16];

    for (int i = 0; i < 100; i++) {
        snprintf(names[i], sizeof names[i], "kernel%d", i);
        cudaLaunchKernel(names[i], NULL);
    }
}

int main(int argc, char **argv)
{
    const char *what = argv[argc - 1];
    CUcontext context;

    if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0))
        return 2;
    cudaLaunchKernel("finished", NULL);
    cuCtxSynchronize();
    (strcmp(what, "routes") == 0 ? routes : strcmp(what, "many") == 0 ? many : loop)();
    return cuCtxSynchronize_v2(context) != 0;
}
