/* Another tool's preloaded wrapper. Like most, it has no symbol version. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                unsigned access)
{
    puts("interposed");
    return ((__typeof__(ibv_reg_mr_iova2) *)dlsym(RTLD_NEXT, __func__))(pd, address, length, iova, access);
}
