/* How reports name ranks, processes and calls. Results live in the pool. */
#ifndef HT_PHRASE_H
#define HT_PHRASE_H

#include "tools/hangtrap/base/ranks.h"
#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/model/model.h"

/* As ht_ranks_text, with their hosts: "rank 317 on gpu040", "ranks 0-3 on n1 and n2", "... on 64 hosts". */
const char *ht_ranks_on_hosts(const struct ht_job *job, const struct ht_ranks *ranks);

/* "rank 317 on gpu040" */
const char *ht_process_text(const struct ht_proc *process);

/* "MPI_Recv(peer=1 tag=7)", or the bare name of a call with no arguments. */
const char *ht_call_text(const struct ht_value *call);

#endif
