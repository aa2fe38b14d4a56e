/* Preloaded: says at exit how many polls of UCX found nothing, and how many found something. */
#include <dlfcn.h>
#include <stdio.h>

static unsigned long polls[2];

unsigned ucp_worker_progress(void *worker);
unsigned ucp_worker_progress(void *worker)
{
    static __typeof__(ucp_worker_progress) *real;

    if (!real)
        real = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned found = real(worker);
    polls[found > 0]++;
    return found;
}

static __attribute__((destructor)) void tell(void)
{
    if (polls[0] || polls[1])
        printf("polls %lu %lu\n", polls[0], polls[1]);
}
