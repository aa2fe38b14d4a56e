/* Times CUDA calls for test/bench/gpu.py, and prints "NAME VARIANT NANOSECONDS" for each sample. Run with the
 * shim, it alternates between the wrapper and the driver's own function, so that drift affects both alike. */
#include "gpu_burst.h"

#include <dlfcn.h>
#include <string.h>
#include <time.h>

#define BATCH 10000
#define LARGEST (64 << 20)

static __typeof__(cuMemHostRegister) *pins[2];
static __typeof__(cuMemHostUnregister) *unpins[2];
static const char *const variants[] = {"plain", "shim", "mutex"};

static struct {
    pthread_mutex_t mutex;
    double began[PROCESSES], ended[PROCESSES];
} * shared;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* libc's own dlsym gives the driver's own function. */
static void *from_driver(const char *name, int wrapped)
{
    __typeof__(dlsym) *find = wrapped ? (void *)dlsym : dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym");
    return find(dlopen("libcuda.so.1", RTLD_NOW), name);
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
    for (int i = 0; i < 8000; i++) {
        int wrapped = (i ^ i >> 1) & 1;
        double began = now();
        MUST(pins[wrapped](page, 4096, 0));
        printf("register %s %f\n", variants[wrapped], now() - began);
        MUST(unpins[wrapped](page));
    }
}

static double burst_length(void)
{
    double first = shared->began[0], last = shared->ended[0];
    for (int rank = 1; rank < PROCESSES; rank++) {
        first = shared->began[rank] < first ? shared->began[rank] : first;
        last = shared->ended[rank] > last ? shared->ended[rank] : last;
    }
    return last - first;
}

static void time_bursts(int rank, pthread_barrier_t *barrier)
{
    void *pages = map_touched(LARGEST, MAP_PRIVATE);

    find_pins();
    for (int round = 0; round < 900; round++) {
        size_t size = round < 750 ? 64 << 10 : LARGEST;
        int variant = round % 3;

        pthread_barrier_wait(barrier);
        shared->began[rank] = now();
        if (variant == 2)
            pthread_mutex_lock(&shared->mutex);
        MUST(pins[variant == 1](pages, size, 0));
        if (variant == 2)
            pthread_mutex_unlock(&shared->mutex);
        shared->ended[rank] = now();
        pthread_barrier_wait(barrier);
        if (rank == 0)
            printf("burst_%zu %s %f\n", size >> 10, variants[variant], burst_length());
        MUST(unpins[variant == 1](pages));
    }
}

int main(int argc, char **argv)
{
    pthread_mutexattr_t across;

    if (strcmp(argv[argc - 1], "calls") == 0) {
        time_calls();
        return 0;
    }
    pthread_mutexattr_init(&across);
    pthread_mutexattr_setpshared(&across, PTHREAD_PROCESS_SHARED);
    shared = map_touched(sizeof *shared, MAP_SHARED);
    pthread_mutex_init(&shared->mutex, &across);
    return burst(time_bursts);
}
