/* A stand-in for the shared runtime, which does not start on the test driver. Like the real one, it starts up
 * inside its first call, reaches the driver through cuGetProcAddress, and remembers the last error. With
 * FAKE_CUDART_UNSEEN it takes a way to the driver that the shim does not route. */
#include "test/programs/fake_cuda.h"

#include <dlfcn.h>
#include <stdlib.h>

static __thread CUresult last_error;

static void *from_driver(const char *name)
{
    static void *driver;
    void *function = NULL;

    if (!driver)
        driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(dlsym) *find =
        getenv("FAKE_CUDART_UNSEEN") ? dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym") : (void *)dlsym;
    __typeof__(cuGetProcAddress_v2) *look_up = find(driver, "cuGetProcAddress_v2");

    look_up(name, &function, 13000, 0, NULL);
    return function;
}

#define DRIVER(name) ((__typeof__(name) *)from_driver(#name))

static CUresult remember(CUresult result)
{
    last_error = result ? result : last_error;
    return result;
}

static CUresult start_up(void)
{
    static CUcontext context;
    if (context)
        return 0;
    return DRIVER(cuInit)(0) ?: DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) ?: DRIVER(cuCtxSetCurrent)(context);
}

CUresult cudaHostRegister(void *at, size_t length, unsigned flags)
{
    return remember(start_up() ?: DRIVER(cuMemHostRegister)(at, length, flags));
}

CUresult cudaHostUnregister(void *at)
{
    return remember(start_up() ?: DRIVER(cuMemHostUnregister)(at));
}

CUresult cudaMalloc(void **out, size_t length)
{
    __typeof__(cuMemAlloc_v2) *allocate = from_driver("cuMemAlloc");
    return remember(start_up() ?: allocate((CUdeviceptr *)out, length));
}

CUresult cudaFree(void *memory)
{
    __typeof__(cuMemFree_v2) *release = from_driver("cuMemFree");
    return remember(start_up() ?: release((CUdeviceptr)memory));
}

/* UCX imports this. */
CUresult cudaGetSymbolSize(size_t *size, const void *symbol __attribute__((unused)))
{
    *size = 0;
    return 0;
}

CUresult cudaGetLastError(void)
{
    CUresult error = last_error;
    last_error = 0;
    return error;
}

CUresult cudaRuntimeGetVersion(int *version)
{
    *version = 13000;
    return 0;
}
