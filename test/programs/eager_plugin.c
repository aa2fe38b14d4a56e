/* A plugin that makes the first watched calls while the loader's lock is held: in a thread that its
 * constructor waits for, or in its destructor. */
#include "test/programs/puppet.h"

static void *call_each(void *unused)
{
    say("results %d %d %u", cuStreamSynchronize(nothing), cuMemHostRegister_v2(nothing, 1, 0),
        ucp_worker_progress(nothing));
    return unused;
}

#ifdef IN_CONSTRUCTOR
static __attribute__((constructor)) void start_up(void)
{
    pthread_join(spawn(call_each, NULL), NULL);
}
#else
static __attribute__((destructor)) void shut_down(void)
{
    call_each(NULL);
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
