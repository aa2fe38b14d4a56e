/* fault: a rank's child died, and the rank goes on waiting for it. */
#ifndef HT_CHILDREN_H
#define HT_CHILDREN_H

#include "tools/hangtrap/rules/rule.h"

/* Adds that finding for the first such rank, ahead of the straggler that it makes of it. Returns it, or NULL.
 */
const struct ht_finding *ht_find_dead_child(struct ht_case *c);

#endif
