/* Makes a waiting rank sleep where its MPI would spin, so that many jobs can wait at once on few cores. */
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

enum { NAP_US = 5000, POLLS_PER_NAP = 64 };

/* Open MPI yields when it has nothing to do and is oversubscribed. */
int sched_yield(void)
{
    return usleep(NAP_US);
}

/* MPICH polls UCX. */
unsigned ucp_worker_progress(void *worker);
unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*real)(void *), polls;

    if (!real)
        real = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = real(worker);
    polls = events ? 0 : polls + 1;
    if (polls % POLLS_PER_NAP == POLLS_PER_NAP - 1)
        usleep(NAP_US);
    return events;
}
