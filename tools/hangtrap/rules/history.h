/* What a rank's snapshot still tells of the collectives that it has made. */
#ifndef HT_RULES_HISTORY_H
#define HT_RULES_HISTORY_H

#include "tools/hangtrap/rules/rule.h"
#include "tools/hangtrap/waits/operation.h"

/* Returns "sizes" or "sites" of a rank's `history`, or NULL. */
const struct ht_value *ht_history_of(struct ht_case *c, int rank, const char *key);

/* Returns the size that a rank gave to a collective, or -1. */
int64_t ht_collective_bytes(struct ht_case *c, int rank, const struct ht_operation *collective);

/* Returns the record that tells where a rank made a collective, or NULL. */
const struct ht_value *ht_collective_record(struct ht_case *c, int rank, uint64_t group, uint32_t number);

#endif
