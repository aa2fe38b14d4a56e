/* usage: verbs_blocked FILE
 * Registers a mapping of FILE. Once a file named "go" exists, a second thread calls mmap. */
#include "test/programs/verbs_common.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 65536 };

static void *map_more(void *unused)
{
    while (access("go", F_OK) != 0)
        usleep(20000);
    if (mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) /* second thread */
        puts("mapped");
    return unused;
}

static __attribute__((noinline)) int pin_file(struct ibv_pd *pd, void *data)
{
    struct ibv_mr *mr = ibv_reg_mr(pd, data, BYTES, IBV_ACCESS_LOCAL_WRITE); /* blocks */
    return mr == NULL;
}

int main(int argc, char **argv)
{
    struct ibv_pd *pd = open_domain();
    void *data = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[argc - 1], O_RDWR), 0);
    pthread_t thread;

    if (data == MAP_FAILED)
        err(2, "%s", argv[argc - 1]);
    setvbuf(stdout, NULL, _IONBF, 0);
    pthread_create(&thread, NULL, map_more, NULL);
    int failed = pin_file(pd, data);
    pthread_join(thread, NULL);
    return failed;
}
