/* Four threads meet, and then all register the same fresh, touched, private pages. Prints how often that
 * failed. */
#include "test/programs/verbs_common.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

enum { THREADS = 4, BYTES = 8 << 20 };

static struct ibv_pd *pd;
static pthread_barrier_t barrier;
static char *pages;
static long rounds, failed;

static void *race(void *unused)
{
    for (long round = 0; round < rounds; round++) {
        pthread_barrier_wait(&barrier);
        struct ibv_mr *mr = ibv_reg_mr(pd, pages + round * BYTES, BYTES, IBV_ACCESS_LOCAL_WRITE);
        pthread_barrier_wait(&barrier);
        if (mr)
            ibv_dereg_mr(mr);
        else
            __atomic_add_fetch(&failed, 1, __ATOMIC_RELAXED);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];

    rounds = strtol(argv[argc - 1], NULL, 10);
    pd = open_domain();
    pages = mmap(NULL, (size_t)rounds * BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, race, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", failed);
    return 0;
}
