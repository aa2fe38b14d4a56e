/* Stalls under as many calls as the first word says. */
#include "test/programs/puppet.h"

static KEEP int descend(long depth, act *bottom) /* NOLINT(misc-no-recursion) */
{
    volatile int result = depth ? descend(depth - 1, bottom) : cuStreamSynchronize(bottom);
    return result;
}

static void spins(void)
{
    descend(strtol(words[0], NULL, 10), spin_for_ever);
}

static void sleeps(void)
{
    descend(strtol(words[0], NULL, 10), sleep_for_ever);
}

SCENARIOS(SCENARIO(spins), SCENARIO(sleeps))
