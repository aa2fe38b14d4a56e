/* Compiles only if the verbs wrappers' types and layouts are those of the real header. */
#include <infiniband/verbs.h>
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#include "shim/api/verbs/abi.h"

#define SAME_FIELD(ours, our_field, real, real_field)                                            \
    _Static_assert(offsetof(struct ours, our_field) == offsetof(struct real, real_field) &&      \
                       __builtin_types_compatible_p(__typeof__(((struct ours *)0)->our_field),   \
                                                    __typeof__(((struct real *)0)->real_field)), \
                   #real_field)
#define SAME(ours, real) _Static_assert((int)(ours) == (int)(real), #ours)

#define HAS_TYPE(name, type) _Static_assert(__builtin_types_compatible_p(__typeof__(name), type), #name)

/* The wrappers take these arguments by their positions. */
HAS_TYPE(ibv_reg_mr, struct ibv_mr *(struct ibv_pd *, void *, size_t, int));
HAS_TYPE(ibv_reg_mr_iova, struct ibv_mr *(struct ibv_pd *, void *, size_t, uint64_t, int));
HAS_TYPE(ibv_reg_mr_iova2, struct ibv_mr *(struct ibv_pd *, void *, size_t, uint64_t, unsigned));
HAS_TYPE(ibv_reg_dmabuf_mr, struct ibv_mr *(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int));
HAS_TYPE(ibv_rereg_mr, int(struct ibv_mr *, int, struct ibv_pd *, void *, size_t, int));
HAS_TYPE(ibv_dereg_mr, int(struct ibv_mr *));

SAME_FIELD(ht_ibv_context, poll_cq, ibv_context, ops.poll_cq);
SAME_FIELD(ht_ibv_mr, addr, ibv_mr, addr);
SAME_FIELD(ht_ibv_mr, length, ibv_mr, length);
SAME(HT_IBV_ACCESS_WRITES,
     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND);
SAME(HT_IBV_REREG_TRANSLATION, IBV_REREG_MR_CHANGE_TRANSLATION);
SAME(HT_IBV_REREG_ACCESS, IBV_REREG_MR_CHANGE_ACCESS);
SAME(HT_IBV_REREG_ERR_INPUT, IBV_REREG_MR_ERR_INPUT);
SAME(HT_IBV_REREG_ERR_DO_FORK_OLD, IBV_REREG_MR_ERR_DO_FORK_OLD);

#ifdef HAVE_REG_MR_EX
HAS_TYPE(ibv_reg_mr_ex, struct ibv_mr *(struct ibv_pd *, struct ibv_mr_init_attr *));
SAME_FIELD(ht_ibv_mr_init_attr, length, ibv_mr_init_attr, length);
SAME_FIELD(ht_ibv_mr_init_attr, access, ibv_mr_init_attr, access);
SAME_FIELD(ht_ibv_mr_init_attr, comp_mask, ibv_mr_init_attr, comp_mask);
SAME_FIELD(ht_ibv_mr_init_attr, addr, ibv_mr_init_attr, addr);
SAME_FIELD(ht_ibv_mr_init_attr, fd, ibv_mr_init_attr, fd);
SAME(HT_IBV_MASK_ADDR, IBV_REG_MR_MASK_ADDR);
SAME(HT_IBV_MASK_FD, IBV_REG_MR_MASK_FD);
#endif
