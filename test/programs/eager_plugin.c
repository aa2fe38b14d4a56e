/* A plugin that makes the first watched calls while the loader's lock is held: in a thread that its
 * constructor waits for, or in its destructor. */
#include "test/programs/puppet.h"

#include <dlfcn.h>

int MPI_Barrier(int comm);
int ibv_dereg_mr(void *region);

void *call_each(void *unused);
void *call_each(void *unused)
{
    static void *region[16];

    say("results %d %d %u %d %d", cuStreamSynchronize(nothing), cuMemHostRegister_v2(nothing, 1, 0),
        ucp_worker_progress(nothing), MPI_Barrier(0), ibv_dereg_mr(region));
    return unused;
}

#ifdef IN_CONSTRUCTOR
static __attribute__((constructor)) void start_up(void)
{
    pthread_join(spawn(call_each, NULL), NULL);
}
#elif defined IN_DESTRUCTOR
static __attribute__((destructor)) void shut_down(void)
{
    call_each(NULL);
#ifdef CLOSES_ANOTHER
    dlclose(dlopen("libc.so.6", RTLD_NOW));
#elif defined BESIDE_ANOTHER
    pthread_detach(spawn(dlsym(RTLD_DEFAULT, "dlclose"), dlopen("libc.so.6", RTLD_NOW)));
    usleep(100000);
#endif
}
#endif

int ends(void);
int ends(void)
{
    return 0;
}

int stalls(void);
int stalls(void)
{
    return cuStreamSynchronize(sleep_for_ever); /* stalls here */
}
