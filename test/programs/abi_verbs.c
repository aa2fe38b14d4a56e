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
SAME_FIELD(ht_ibv_mr_init_attr, length, ibv_mr_init_attr, length);
SAME_FIELD(ht_ibv_mr_init_attr, access, ibv_mr_init_attr, access);
SAME_FIELD(ht_ibv_mr_init_attr, comp_mask, ibv_mr_init_attr, comp_mask);
SAME_FIELD(ht_ibv_mr_init_attr, addr, ibv_mr_init_attr, addr);
SAME_FIELD(ht_ibv_mr_init_attr, fd, ibv_mr_init_attr, fd);
SAME(HT_IBV_MASK_ADDR, IBV_REG_MR_MASK_ADDR);
SAME(HT_IBV_MASK_FD, IBV_REG_MR_MASK_FD);
#endif
