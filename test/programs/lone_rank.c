/* A rank that needs no MPI, and so runs under any launcher and in any number. Built with -DLIBRARY, it is a
 * UCX whose progress call sleeps for ever if it is given a worker.
 *
 *   lone_rank quick    makes one call
 *   lone_rank stall    stays in the call
 *   lone_rank idle     makes one call, and sleeps outside it
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

unsigned ucp_worker_progress(void *worker);

#ifdef LIBRARY
const char ucp_init_version; /* by which the shim recognizes a UCX */

unsigned ucp_worker_progress(void *worker)
{
    while (worker)
        pause();
    return 1;
}
#else
static __attribute__((noinline)) void idle_outside(void)
{
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    ucp_worker_progress(NULL);
    puts("running");
    fflush(stdout);
    if (argc > 1 && strcmp(argv[1], "stall") == 0)
        ucp_worker_progress(argv); /* the stall */
    if (argc > 1 && strcmp(argv[1], "idle") == 0)
        idle_outside();
    return 0;
}
#endif
