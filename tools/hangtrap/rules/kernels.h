/* What the findings about a GPU say of its kernels. */
#ifndef HT_KERNELS_H
#define HT_KERNELS_H

#include "tools/hangtrap/rules/rule.h"
#include "tools/hangtrap/symbols/gpu_dump.h"

/* Returns what a process's dump shows; `path` is NULL if it made none. */
struct ht_gpu_dump ht_gpu_dump_of(const struct ht_job *job, const struct ht_proc *process);

/* Sets a finding's kernels and adds evidence of them: those that the dump shows running or, with `faulted`,
 * at fault; failing that, the `launches` of `record`. Returns whether the dump told. */
bool ht_evidence_kernels(struct ht_finding *finding, const struct ht_gpu_dump *dump,
                         const struct ht_value *record, bool faulted);

/* A kernel's name, cut down to fit a line. */
const char *ht_kernel_text(const char *kernel);

/* NCCL's kernels wait for peers, so they are not to blame for running long. */
bool ht_is_nccl_kernel(const char *kernel);

#endif
