/* The little of libibverbs's binary interface that the wrappers need, so that the shim builds without its
 * headers. test/programs/abi_verbs.c checks this against them. */
#ifndef HT_HOOKS_VERBS_ABI_H
#define HT_HOOKS_VERBS_ABI_H

#include "shim/base/system.h"

struct ibv_context;
struct ibv_cq;
struct ibv_device;
struct ibv_mr;
struct ibv_mr_init_attr;
struct ibv_pd;
struct ibv_wc;

typedef int ht_ibv_poll(struct ibv_cq *cq, int room, struct ibv_wc *completions);

/* Each is the start of the structure of the same name. */
struct ht_ibv_context {
    void *device, *earlier_operations[11];
    ht_ibv_poll *poll_cq;
};

struct ht_ibv_mr {
    void *context, *pd, *addr;
    size_t length;
};

struct ht_ibv_mr_init_attr {
    size_t length;
    int access;
    uint64_t comp_mask, iova;
    void *addr;
    int fd;
};

enum {
    HT_IBV_ACCESS_WRITES = 1 | 2 | 8 | 16, /* local and remote writes, atomics, and binding a window */
    HT_IBV_REREG_TRANSLATION = 1,
    HT_IBV_REREG_ACCESS = 4,
    HT_IBV_REREG_ERR_INPUT = -1,
    HT_IBV_REREG_ERR_DO_FORK_OLD = -3, /* the new registration stands all the same */
    HT_IBV_MASK_ADDR = 2,
    HT_IBV_MASK_FD = 4,
};

HT_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device);
HT_EXPORT struct ibv_context *ibv_import_device(int fd);
HT_EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access);
HT_EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                         int access);
HT_EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                          unsigned access);
HT_EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                           int fd, int access);
HT_EXPORT struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attributes);
HT_EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int changes, struct ibv_pd *pd, void *address, size_t length,
                           int access);
HT_EXPORT int ibv_dereg_mr(struct ibv_mr *mr);

#endif
