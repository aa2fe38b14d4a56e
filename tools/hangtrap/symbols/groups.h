/* The whole stacks of an episode's threads, with equal ones merged. */
#ifndef HT_GROUPS_H
#define HT_GROUPS_H

#include "tools/hangtrap/model/episode.h"
#include "tools/hangtrap/model/phrase.h"
#include "tools/hangtrap/symbols/trace.h"

struct ht_group {
    const struct ht_trace *trace;
    const char *call; /* the outermost watched one, or "" */
    struct ht_ranks ranks;
    size_t threads;
    bool leading; /* for some rank, this is the thread that matters most */
};

struct ht_groups {
    struct ht_group **items;
    size_t count, capacity;
};

/* Leading threads come first, then the larger groups. */
struct ht_groups ht_group_threads(const struct ht_job *job, const struct ht_episode *episode);

#endif
