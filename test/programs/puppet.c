#include "test/programs/puppet.h"

unsigned ucp_worker_progress(act *inside)
{
    return (unsigned)inside();
}

int cuStreamSynchronize(act *inside)
{
    return inside();
}

int cuMemHostRegister_v2(act *inside, size_t length __attribute__((unused)),
                         unsigned flags __attribute__((unused)))
{
    return inside();
}

/* The names by which the shim recognizes a driver and a UCX. */
const char cuDriverGetVersion, ucp_init_version;
