/* Proves that ranks can never leave their waits. A proof ends a job, so it takes only what is certain from
 * the graph: anything in doubt counts as a way out. */
#ifndef HT_PROOF_H
#define HT_PROOF_H

#include "tools/hangtrap/waits/vertex.h"

/* What the graph was built from. Heartbeats have no stacks and show one thread, so they give only a
 * suspicion.
 */
enum ht_basis { HT_BY_HEARTBEATS, HT_BY_SNAPSHOTS };

struct ht_proof {
    struct ht_ranks blocked; /* none if there is no proof */
    struct ht_ranks left;    /* those that have finalized or died, and will release nobody */
    double seconds;          /* the shortest of the blocked ranks' waits */
};

struct ht_proof ht_prove_deadlock(const struct ht_graph *graph, enum ht_basis basis);

#endif
