/* One thread is in the midst of loading a library that refers weakly to MPI_Send_c, while another starts MPI.
 * With -DPLUGIN, this is the library. */
#include <semaphore.h>
#include <time.h>

#ifdef PLUGIN
extern sem_t relocating, started;
int MPI_Send_c(void) __attribute__((weak));

static void nothing(void)
{
}

/* MPI_Init may load components, and so wait for this thread; the first call's own work comes before that. */
static void (*choose(void))(void)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += 2;
    sem_post(&relocating);
    sem_timedwait(&started, &limit);
    return nothing;
}

static void chosen(void) __attribute__((ifunc("choose")));

/* The loader fills in both members, in this order, and then makes the page read-only. */
const struct {
    int (*send)(void);
    void (*other)(void);
} table __attribute__((aligned(16))) = {MPI_Send_c, chosen};
#else
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>

sem_t relocating, started;

static void *load(void *path)
{
    return dlopen(path, RTLD_NOW);
}

int main(int argc, char **argv)
{
    pthread_t loader;
    void *library;

    sem_init(&relocating, 0, 0);
    sem_init(&started, 0, 0);
    pthread_create(&loader, NULL, load, argv[1]);
    sem_wait(&relocating);
    MPI_Init(&argc, &argv);
    sem_post(&started);
    pthread_join(loader, &library);
    return MPI_Finalize() || !library;
}
#endif
