/* usage: verbs_routes dlvsym | dlsym | old | PLUGIN
 * Registers a page through a libibverbs that the program is not linked to. "dlvsym" is NCCL's way; "old" asks
 * for IBVERBS_1.0, whose structures differ. Built with -DPLUGIN, this is a library that is linked to it. */
#include "test/programs/verbs_common.h"

#include <dlfcn.h>
#include <stdio.h>

static char page[4096];

#ifdef PLUGIN
int register_page(void);

int register_page(void)
{
    struct ibv_mr *mr =
        ibv_reg_mr_iova2(open_domain(), page, sizeof page, (uintptr_t)page, IBV_ACCESS_LOCAL_WRITE);
    return !mr || ibv_dereg_mr(mr);
}
#else
static void *library;
static const char *version;

static void *find(const char *name)
{
    void *found = version ? dlvsym(library, name, version) : dlsym(library, name);
    if (!found)
        errx(2, "%s", dlerror());
    return found;
}
#define FIND(name) ((__typeof__(name) *)find(#name))

int main(int argc, char **argv)
{
    const char *route = argv[argc - 1];

    printf("before: %d\n", dlvsym(RTLD_DEFAULT, "ibv_reg_mr", "IBVERBS_1.1") != NULL);
    library = dlopen(route[0] == '/' ? route : "libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (route[0] == '/')
        return ((int (*)(void))find("register_page"))();

    printf("newest: %d\n", dlvsym(library, "ibv_reg_mr_ex", "IBVERBS_1.15") != NULL);
    version = strcmp(route, "dlvsym") == 0 ? "IBVERBS_1.1" : strcmp(route, "old") == 0 ? "IBVERBS_1.0" : NULL;
    struct ibv_pd *pd = FIND(ibv_alloc_pd)(FIND(ibv_open_device)(FIND(ibv_get_device_list)(NULL)[0]));
    struct ibv_mr *mr = FIND(ibv_reg_mr)(pd, page, sizeof page, IBV_ACCESS_LOCAL_WRITE);
    return !mr || FIND(ibv_dereg_mr)(mr);
}
#endif
