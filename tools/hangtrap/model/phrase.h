/* Sets of ranks, and the wording of what reports often say. Results live in the pool. */
#ifndef HT_PHRASE_H
#define HT_PHRASE_H

#include "tools/hangtrap/model/model.h"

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

/* The same with their hosts: "rank 317 on gpu040", "ranks 0-3 on n1 and n2", "... on 64 hosts". */
const char *ht_ranks_on_hosts(const struct ht_job *job, const struct ht_ranks *ranks);

/* "rank 317 on gpu040" */
const char *ht_process_text(const struct ht_proc *process);

/* "a", "a and b", "a, b and c", "a, b, c and 5 more": at most `limit` are named. */
const char *ht_join(const struct ht_strings *strings, size_t limit);

/* "350ms", "2.5s", "45s", "10m02s", "3h05m" */
const char *ht_duration(double seconds);

/* "512 bytes", "64 KiB", "1.5 GiB" */
const char *ht_bytes(uint64_t bytes);

/* "1 rank", "2 ranks" */
const char *ht_plural(size_t count, const char *noun);

/* "MPI_Recv(peer=1 tag=7)", or the bare name of a call with no arguments. */
const char *ht_call_text(const struct ht_value *call);

/* The text with its first letter in upper case. */
const char *ht_capital(const char *text);

/* Monotonic time in seconds. */
double ht_clock(void);

const char *ht_base_name(const char *path);
bool ht_starts_with(const char *text, const char *prefix);

#endif
