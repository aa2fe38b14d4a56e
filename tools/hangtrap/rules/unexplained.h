/* What a report says in place of a cause, when no rule found one. */
#ifndef HT_UNEXPLAINED_H
#define HT_UNEXPLAINED_H

#include "tools/hangtrap/model/episode.h"

/* Returns what is known to be amiss, such as "rank 1 on n1 exited with status 3"; NULL if nothing is. */
const char *ht_unexplained(const struct ht_job *job, const struct ht_episode *last);

#endif
