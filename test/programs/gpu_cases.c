/* An ordinary CUDA program, which does what its argument names. */
#include "gpu_kernels.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define COUNT 65536
#define SIZE (COUNT * sizeof(unsigned))
#define SPIN_SECONDS 6

static unsigned *on_host, *on_gpu;

static void work(void)
{
    unsigned long long sum = 0;
    cudaEvent_t event;

    for (unsigned i = 0; i < COUNT; i++)
        on_host[i] = i;
    MUST(cudaHostRegister(on_host, SIZE, 0));
    MUST(cudaMemcpy(on_gpu, on_host, SIZE, cudaMemcpyHostToDevice));
    gpu_square(on_gpu, COUNT);
    MUST(cudaEventCreate(&event));
    MUST(cudaEventRecord(event, 0));
    MUST(cudaEventSynchronize(event));
    MUST(cudaStreamSynchronize(0));
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(on_host, on_gpu, SIZE, cudaMemcpyDeviceToHost));
    MUST(cudaHostUnregister(on_host));
    MUST(cudaFree(on_gpu));
    for (unsigned i = 0; i < COUNT; i++)
        sum += on_host[i];
    printf("%llu\n", sum);
}

static void entry_point(void)
{
    int (*synchronize)(void) = NULL;
    MUST(cudaGetDriverEntryPointByVersion("cuCtxSynchronize", (void **)&synchronize, 12000, 0, NULL));
    for (int i = 0; i < 100; i++)
        MUST(synchronize());
}

static void *wait_in_thread(void *unused)
{
    MUST(cudaDeviceSynchronize()); /* DEVICE_WAIT */
    return unused;
}

static void free_behind_kernel(void)
{
    pthread_t thread;
    gpu_spin(SPIN_SECONDS);
    pthread_create(&thread, NULL, wait_in_thread, NULL);
    MUST(cudaFree(on_gpu)); /* FREE */
    pthread_join(thread, NULL);
}

static void query_loop(void)
{
    gpu_spin(SPIN_SECONDS);
    while (cudaStreamQuery(0) == cudaErrorNotReady) /* QUERY */
        continue;
}

static void register_twice(void)
{
    MUST(cudaHostRegister(on_host, SIZE, 0));
    MUST(cudaHostRegister(on_host + COUNT / 2, SIZE / 2, 0));
}

static void register_read_only(void)
{
    mprotect(on_host, SIZE, PROT_READ);
    MUST(cudaHostRegister(on_host, SIZE, 0));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"work", work},
                 {"entry_point", entry_point},
                 {"free_behind_kernel", free_behind_kernel},
                 {"query_loop", query_loop},
                 {"register_twice", register_twice},
                 {"register_read_only", register_read_only}};

    on_host = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(cudaMalloc((void **)&on_gpu, SIZE));
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        if (strcmp(argv[argc - 1], cases[i].name) == 0)
            cases[i].run();
    return 0;
}
