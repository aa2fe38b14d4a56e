/* Judgements and sentences that several of the rules about waits need. */
#ifndef HT_EVIDENCE_H
#define HT_EVIDENCE_H

#include "tools/hangtrap/rules/rule.h"
#include "tools/hangtrap/waits/graph.h"

/* Says whether waits can explain the episode. After a fault or a death they are only its effects. */
bool ht_waits_matter(const struct ht_case *c);

/* Says whether a wait of so many seconds is reason to call the job stuck. */
bool ht_is_telling(const struct ht_case *c, double waited);

/* Returns "solver.c:204" for a thread's record. */
const char *ht_line_of(const struct ht_job *job, const struct ht_value *thread);

/* Returns `one` or `several`, to agree with the ranks. */
const char *ht_agree(const struct ht_ranks *ranks, const char *one, const char *several);

/* Adds who waits for a finding's ranks, and where, unless nobody does. */
void ht_evidence_waiters(struct ht_case *c, struct ht_finding *finding);

/* Returns a rank's last sends to another, newest first, and those that it is still in. */
struct ht_operations ht_sends_between(const struct ht_graph *graph, const struct ht_translator *api,
                                      int sender, int receiver);

/* Returns how a send fails to fit a receive, such as "another tag", or NULL if it does fit. */
const char *ht_misfit(const struct ht_operation *receive, const struct ht_operation *send);

/* " at train.py:204" for an operation that was queued there, else "". */
const char *ht_queued_at(const struct ht_job *job, const struct ht_operation *operation);

/* "is in MPI_Send to rank 1 (tag 7) at a.c:9", "waits at a.c:12 for ncclAllReduce #3, which it queued at
 * a.c:9" */
const char *ht_waits_in(const struct ht_job *job, const struct ht_operation *operation);

#endif
