/* Tells a thread that does little but poll from one that polls now and then while it computes, and a poll's
 * results from UCX's keep-alives. Pure functions of samples. */
#ifndef HT_POLLING_H
#define HT_POLLING_H

#include <stdbool.h>
#include <stdint.h>

/* What a tick saw of a thread that has polled in vain since the last one. */
struct ht_poll_sample {
    uint32_t polls;
    int64_t elapsed_ms, cpu_ns;
    bool inside;  /* found in the poll */
    bool yielded; /* found asleep, or it spends more time in the kernel than out of it */
};

/* A run of such ticks. Zeroed is none. */
struct ht_streak {
    unsigned votes, idle_votes, busy_in_a_row;
};

/* Adds a sample. Returns false, and zeroes the streak, if the thread is evidently computing. */
bool ht_streak_vote(struct ht_streak *streak, const struct ht_poll_sample *sample);

/* Says whether the samples so far show a thread that does little but poll. */
bool ht_streak_is_idle(const struct ht_streak *streak);

/* The last few ticks at which ucp_worker_progress reported something. Zeroed is none. */
struct ht_hits {
    int64_t at[4];
    unsigned count;
};

/* Adds such a tick, and says whether it is progress: whether there are more than keep-alives explain. */
bool ht_hits_are_progress(struct ht_hits *hits, int64_t now, int64_t tick, int64_t timeout,
                          int64_t keepalive);

#endif
