/* Opens the adapter that TEST_ADAPTER names, or else the first. */
#ifndef VERBS_COMMON_H
#define VERBS_COMMON_H

#include <err.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

static inline struct ibv_pd *open_domain(void)
{
    const char *wanted = getenv("TEST_ADAPTER");
    struct ibv_device **devices = ibv_get_device_list(NULL);

    while (devices && *devices && wanted && strcmp((*devices)->name, wanted) != 0)
        devices++;
    struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
    if (!pd)
        errx(2, "cannot open an adapter");
    return pd;
}

#endif
