/* A plugin whose constructor, and so the loader's lock, waits for a thread that makes the first watched
 * calls. */
#include "test/programs/puppet.h"

static void *call_each(void *unused)
{
    say("results %d %d %u", cuStreamSynchronize(nothing), cuMemHostRegister_v2(nothing, 1, 0),
        ucp_worker_progress(nothing));
    return unused;
}

static __attribute__((constructor)) void start_up(void)
{
    pthread_join(spawn(call_each, NULL), NULL);
}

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
