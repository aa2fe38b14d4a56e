/* One attempt to prove that a running job is deadlocked, and to have it treated as stalled. */
#ifndef HT_PROVE_H
#define HT_PROVE_H

enum ht_outcome {
    HT_NO_SUSPICION, /* the heartbeats show a way out, and the job was not touched */
    HT_IN_DOUBT,     /* its stacks were taken, and did not bear the suspicion out */
    HT_SETTLED,      /* it is proved deadlocked, or stalled already; a report has gone to standard output */
};

/* Releases the pool. The report is left out if the job is about to end, and so to get one anyway. */
enum ht_outcome ht_try_proof(const char *directory);

#endif
