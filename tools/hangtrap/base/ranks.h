/* Sets of ranks. Results live in the pool. */
#ifndef HT_BASE_RANKS_H
#define HT_BASE_RANKS_H

#include "tools/hangtrap/base/pool.h"

/* Zeroed is empty. Always sorted and without repeats. */
struct ht_ranks {
    int *items;
    size_t count, capacity;
};

/* Takes constant time if ranks come in rising order; for many in another order, see ht_ranks_settle. */
void ht_ranks_add(struct ht_ranks *ranks, int rank);

/* Restores the order after ranks were added with HT_PUSH. */
void ht_ranks_settle(struct ht_ranks *ranks);
bool ht_ranks_has(const struct ht_ranks *ranks, int rank);

/* Orders sets that are not empty: the fullest first, then by their lowest rank. */
int ht_ranks_compare(const struct ht_ranks *a, const struct ht_ranks *b);

/* "0-316,318-511". Past about `width` bytes it ends in ",..."; 0 means no limit. */
const char *ht_ranges(const struct ht_ranks *ranks, size_t width);

/* "rank 3", "ranks 0,2-5", or "511 ranks (0-316,318-511)"; short at any size. */
const char *ht_ranks_text(const struct ht_ranks *ranks);

#endif
