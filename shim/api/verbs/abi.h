/* The little of libibverbs's binary interface that the wrappers need, so that the shim builds without its
 * headers. test/programs/abi_verbs.c checks this against them. */
#ifndef HT_HOOKS_VERBS_ABI_H
#define HT_HOOKS_VERBS_ABI_H

#include <stddef.h>
#include <stdint.h>

struct ibv_cq;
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

#endif
