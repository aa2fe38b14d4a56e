/* Processes that a test steers with the files "go" and "end" while it changes the world around them. */
#include "test/programs/puppet.h"

enum { ROUNDS = 2000, ALREADY_REGISTERED = 712, CHUNK = 1 << 20 };

static int linger(void)
{
    return (int)sleep(1);
}

static int refuse(void)
{
    return ALREADY_REGISTERED;
}

/* One call outlasts a short timeout, and each round has a failure: both give the shim records to write. */
static void keeps_calling(void)
{
    int right = 0;

    be_watched();
    await_file("go");
    cuStreamSynchronize(linger);
    for (int i = 0; i < ROUNDS; i++)
        right += ucp_worker_progress(nothing) == 0 && cuStreamSynchronize(nothing) == 0 &&
                 cuMemHostRegister_v2(nothing, 1, 0) == 0 &&
                 cuMemHostRegister_v2(refuse, 1, 0) == ALREADY_REGISTERED;
    say("%d rounds done", right);
    await_file("end");
}

/* Takes 256 MiB at most, so that it does no harm where nothing limits it. */
static void eats_memory(void)
{
    static char *volatile chunks[256];

    be_watched();
    say("watched");
    await_file("go");
    for (size_t i = 0; i < sizeof chunks / sizeof chunks[0]; i++)
        if ((chunks[i] = malloc(CHUNK)))
            memset(chunks[i], 1, CHUNK);
}

SCENARIOS(SCENARIO(keeps_calling), SCENARIO(eats_memory))
