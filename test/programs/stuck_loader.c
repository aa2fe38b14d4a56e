/* Makes a first call of several CUDA functions while another thread is stuck in a library's constructor,
 * and so holds the loader's lock. With PLUGIN it is that library. */
#include "test/programs/fake_cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#ifdef PLUGIN
extern sem_t stuck;

__attribute__((constructor)) static void never_return(void)
{
    sem_post(&stuck);
    sleep(100);
}
#else
sem_t stuck;

static void *load(void *path)
{
    return dlopen(path, RTLD_NOW);
}

int main(int argc, char **argv)
{
    static char buffer[4096];
    CUcontext context;
    pthread_t thread;

    cuInit(0);
    sem_init(&stuck, 0, 0);
    pthread_create(&thread, NULL, load, argv[argc - 1]);
    sem_wait(&stuck);
    CUresult result = cuDevicePrimaryCtxRetain(&context, 0) ?: cuCtxSetCurrent(context) ?: cuCtxSynchronize();
    dprintf(STDOUT_FILENO, "%u %u\n", result, cuMemHostRegister_v2(buffer, 0, 0));
    _exit(0);
}
#endif
