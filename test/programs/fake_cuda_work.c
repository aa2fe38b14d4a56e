/* The part of the test driver that has kernels, graphs and dumps, and the devices that libomptarget looks
 * for. A kernel's handle is its name, and a graph's a list of those that ends with NULL. Nothing runs. The
 * stream FAKE_CUDA_CAPTURING is always being captured. */
#include "test/programs/fake_cuda.h"

#include "shim/api/cuda/abi.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

CUresult cuFuncGetName(const char **name, const char *kernel)
{
    *name = kernel;
    return 0;
}

CUresult cuStreamIsCapturing(CUstream stream, unsigned *status)
{
    *status = stream == FAKE_CUDA_CAPTURING;
    return 0;
}

CUresult cuGraphGetNodes(const char *const *graph, const char **nodes, size_t *count)
{
    for (*count = 0; graph[*count]; ++*count)
        nodes[*count] = graph[*count];
    return 0;
}

CUresult cuGraphNodeGetType(const char *node __attribute__((unused)), unsigned *type)
{
    *type = HT_CUDA_NODE_KERNEL;
    return 0;
}

CUresult cuGraphKernelNodeGetParams_v2(const char *node, struct ht_cuda_kernel_node *parameters)
{
    parameters->function = (uintptr_t)node;
    return 0;
}

static char *dump_file, *dump_pipe;

/* Writes a copy of the file that FAKE_CUDA_DUMP names and aborts, as the real one does after its own. */
void fake_cuda_dump(void)
{
    if (!dump_file)
        return;
    int from = open(getenv("FAKE_CUDA_DUMP") ?: "/dev/null", O_RDONLY), to = creat(dump_file, 0644);
    sendfile(to, from, NULL, 1 << 30);
    close(to);
    abort();
}

/* It wants more than a pipe holds. */
static void *await_request(void *unused)
{
    char bytes[4096];
    int requests = open(dump_pipe, O_RDWR);

    for (ssize_t got = 0; got < 1 << 18;)
        got += read(requests, bytes, sizeof bytes);
    fake_cuda_dump();
    return unused;
}

CUresult cuCoredumpSetAttributeGlobal(unsigned attribute, void *value, size_t *size)
{
    pthread_t thread;

    if (attribute == HT_CUDA_DUMP_FILE)
        dump_file = strndup(value, *size);
    if (attribute == HT_CUDA_DUMP_PIPE)
        dump_pipe = strndup(value, *size);
    return attribute == HT_CUDA_DUMP_ON_REQUEST &&
           (mkfifo(dump_pipe, 0600) != 0 || pthread_create(&thread, NULL, await_request, NULL) != 0);
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 1;
    return 0;
}

CUresult cuDeviceGet(CUdevice *gpu, int ordinal)
{
    *gpu = ordinal;
    return 0;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice gpu __attribute__((unused)), unsigned *flags, int *active)
{
    *flags = 0;
    *active = 0;
    return 0;
}

/* libomptarget gives up unless it finds all of these. */
#define SUCCEEDS(name)  \
    CUresult name(void) \
    {                   \
        return 0;       \
    }
/* clang-format off */
SUCCEEDS(cuCtxGetLimit) SUCCEEDS(cuCtxSetLimit) SUCCEEDS(cuDeviceCanAccessPeer) SUCCEEDS(cuDeviceGetAttribute)
SUCCEEDS(cuDeviceGetName) SUCCEEDS(cuDevicePrimaryCtxSetFlags) SUCCEEDS(cuDeviceTotalMem) SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventDestroy) SUCCEEDS(cuEventRecord) SUCCEEDS(cuFuncGetAttribute) SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuMemAllocHost) SUCCEEDS(cuMemcpyDtoDAsync) SUCCEEDS(cuMemcpyPeerAsync) SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuModuleGetGlobal) SUCCEEDS(cuStreamCreate) SUCCEEDS(cuStreamDestroy) SUCCEEDS(cuStreamWaitEvent)
    /* clang-format on */
