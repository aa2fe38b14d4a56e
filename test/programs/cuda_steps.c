/* Makes the CUDA calls that its arguments name, in order, and prints "STEP RESULT" for each. A step is WORD
 * or WORD:NUMBER. It is linked to the test driver and runtime. */
#include "test/programs/fake_cuda.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SIZE 65536
#define NOT_READY 600
#define STEP(name) static CUresult step_##name(__attribute__((unused)) int number)

static char *buffer;
static CUcontext contexts[2];
static CUdeviceptr on_gpu;
static pthread_barrier_t *barrier;

static void *map(size_t size, int sharing)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

STEP(init)
{
    return cuInit(0);
}

STEP(retain)
{
    CUresult result = cuDevicePrimaryCtxRetain(&contexts[number & 1], number); /* RETAIN */
    return result ?: cuCtxSetCurrent(contexts[number & 1]);
}

STEP(create)
{
    return cuCtxCreate_v2(&contexts[number & 1], 0, number);
}
STEP(reset)
{
    return cuDevicePrimaryCtxReset_v2(number);
}
STEP(peer)
{
    return cuCtxEnablePeerAccess(contexts[number & 1], 0);
}

STEP(load)
{
    CUmodule module;
    return cuModuleLoadData(&module, buffer); /* LOAD */
}

STEP(sync)
{
    return cuCtxSynchronize(); /* SYNC */
}
STEP(sync_of)
{
    return cuCtxSynchronize_v2(contexts[number & 1]); /* CONTEXT_WAIT */
}
STEP(stream)
{
    return cuStreamSynchronize((CUstream)(uintptr_t)number); /* STREAM_WAIT */
}
STEP(event)
{
    return cuEventSynchronize((CUevent)buffer); /* EVENT_WAIT */
}

STEP(query_stream)
{
    while (cuStreamQuery(NULL) == NOT_READY) /* STREAM_QUERY */
        continue;
    return 0;
}

STEP(query_event)
{
    while (cuEventQuery((CUevent)buffer) == NOT_READY) /* EVENT_QUERY */
        continue;
    return 0;
}

/* Waits for one event or stream, and asks each time after several that are complete. */
STEP(query_among_complete)
{
    do
        for (uintptr_t i = 0; i < 4; i++)
            (void)(number ? cuStreamQuery((CUstream)(FAKE_CUDA_COMPLETE + i))
                          : cuEventQuery((CUevent)(FAKE_CUDA_COMPLETE + i)));
    while ((number ? cuStreamQuery((CUstream)0x1000) : cuEventQuery((CUevent)0x1000)) == NOT_READY);
    return 0;
}

/* Does nothing but query one event, for a second and a half. */
STEP(keep_querying)
{
    struct timespec start, now;

    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        for (int i = 0; i < 10000; i++)
            cuEventQuery((CUevent)(uintptr_t)number);
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 1500);
    return 0;
}

/* The number is where the memory lies, as a CUmemLocationType. */
STEP(map)
{
    on_gpu = (uintptr_t)mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return cuMemMap(on_gpu, SIZE, 0, number, 0);
}
STEP(unmap)
{
    return cuMemUnmap(on_gpu, SIZE);
}

STEP(alloc)
{
    return cuMemAlloc_v2(&on_gpu, SIZE); /* ALLOC */
}
STEP(free)
{
    return cuMemFree_v2(on_gpu); /* FREE */
}
STEP(copy)
{
    return cuMemcpyDtoH_v2(buffer, on_gpu, SIZE); /* COPY */
}
STEP(touch_gpu)
{
    return ((volatile char *)on_gpu)[number]; /* TOUCH */
}

/* The number is an offset into the buffer. */
STEP(register)
{
    return cuMemHostRegister_v2(buffer + number, SIZE - number, 2); /* DRIVER_PIN */
}
STEP(unregister)
{
    return cuMemHostUnregister(buffer + number); /* UNPIN */
}
STEP(runtime_register)
{
    return cudaHostRegister(buffer + number, SIZE - number, 0); /* RUNTIME_PIN */
}
STEP(last_error)
{
    return cudaGetLastError();
}
STEP(share)
{
    buffer = map(SIZE, MAP_SHARED);
    return 0;
}
STEP(read_only)
{
    return mprotect(buffer, SIZE, PROT_READ);
}
STEP(unmap_half)
{
    return munmap(buffer + SIZE / 2, SIZE / 2);
}

/* Registers that many separate bytes, and returns how many failed. */
STEP(register_many)
{
    CUresult failed = 0;
    for (int i = 0; i < number; i++)
        failed += cuMemHostRegister_v2(buffer + i, 1, 0) != 0;
    return failed;
}

/* Returns what a registration leaves of an errno of 1234. */
STEP(register_errno)
{
    errno = 1234;
    cuMemHostRegister_v2(buffer, SIZE, 0);
    return errno;
}

/* Makes that many processes in all, which take the remaining steps together. */
STEP(fork)
{
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    barrier = map(sizeof *barrier, MAP_SHARED);
    pthread_barrier_init(barrier, &shared, number);

    for (int rank = 1; rank < number; rank++)
        if (fork() == 0)
            break;
    return 0;
}

STEP(meet)
{
    return pthread_barrier_wait(barrier) > 0;
}
STEP(sleep)
{
    return sleep(number);
}
STEP(exit)
{
    exit(number);
}

static void take(const char *step);

static void *take_in_thread(void *step)
{
    cuCtxSetCurrent(contexts[0]);
    take(step);
    return NULL;
}

static void take(const char *step)
{
#define ROW(name)          \
    {                      \
#name, step_##name \
    }
    static const struct {
        const char *name;
        CUresult (*take)(int number);
    } steps[] = {ROW(init),
                 ROW(retain),
                 ROW(create),
                 ROW(reset),
                 ROW(peer),
                 ROW(load),
                 ROW(sync),
                 ROW(sync_of),
                 ROW(stream),
                 ROW(event),
                 ROW(query_stream),
                 ROW(query_event),
                 ROW(query_among_complete),
                 ROW(keep_querying),
                 ROW(map),
                 ROW(unmap),
                 ROW(alloc),
                 ROW(free),
                 ROW(copy),
                 ROW(touch_gpu),
                 ROW(register),
                 ROW(unregister),
                 ROW(runtime_register),
                 ROW(last_error),
                 ROW(share),
                 ROW(read_only),
                 ROW(unmap_half),
                 ROW(register_many),
                 ROW(register_errno),
                 ROW(fork),
                 ROW(meet),
                 ROW(sleep),
                 ROW(exit)};
    size_t length = strcspn(step, ":");

    for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++) {
        if (strlen(steps[i].name) == length && strncmp(step, steps[i].name, length) == 0) {
            CUresult result = steps[i].take(step[length] ? (int)strtol(step + length + 1, NULL, 0) : 0);
            dprintf(STDOUT_FILENO, "%s %u\n", steps[i].name, result);
            return;
        }
    }
    fprintf(stderr, "unknown step %s\n", step);
    exit(2);
}

/* A step that starts with & is left to a new thread. */
int main(int argc, char **argv)
{
    pthread_t thread;

    buffer = map(SIZE, MAP_PRIVATE);
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] == '&')
            pthread_create(&thread, NULL, take_in_thread, argv[i] + 1);
        else
            take(argv[i]);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
