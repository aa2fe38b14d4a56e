/* What the UCX hooks have learnt. */
#ifndef HT_HOOKS_UCX_H
#define HT_HOOKS_UCX_H

/* Any context. Returns UCX's release, which its file names do not give, or NULL before its first poll. */
const char *ht_ucx_version(void);

#endif
