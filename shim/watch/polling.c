#include "shim/watch/polling.h"

#include "common/text.h"

#define NO_ROOM_NS 500        /* for each poll: too little for any work beside it */
#define LITTLE_ROOM_NS 100000 /* enough for a poll, and for sleeping or yielding after it */
#define BUSY_IN_A_ROW 16

/* Where a sample finds the thread is not enough: one that yields inside each test is found there, off its
 * core, however much it computes between tests. So CPU time for each poll bounds every vote. */
static bool is_idle(const struct ht_poll_sample *sample)
{
    int64_t each = sample->cpu_ns / (sample->polls ? sample->polls : 1);
    bool dozes = sample->cpu_ns < sample->elapsed_ms * 10000; /* under 1% of a core */

    if (each < NO_ROOM_NS)
        return true;
    return each < LITTLE_ROOM_NS ? sample->inside || sample->yielded || dozes : sample->yielded && dozes;
}

bool ht_streak_vote(struct ht_streak *streak, const struct ht_poll_sample *sample)
{
    bool idle = is_idle(sample);

    streak->votes++;
    streak->idle_votes += idle;
    streak->busy_in_a_row = idle ? 0 : streak->busy_in_a_row + 1;
    if (streak->busy_in_a_row < BUSY_IN_A_ROW && streak->idle_votes > 0)
        return true;
    *streak = (struct ht_streak){0};
    return false;
}

bool ht_streak_is_idle(const struct ht_streak *streak)
{
    return streak->votes > 0 && streak->idle_votes * 3 >= streak->votes;
}

bool ht_hits_are_progress(struct ht_hits *hits, int64_t now, int64_t tick, int64_t timeout, int64_t keepalive)
{
    /* Its own round of keep-alives and its peers' make two bursts an interval, and each may straddle two
     * ticks. Where an interval has few ticks, that would leave no room for real work. */
    int64_t window = keepalive - keepalive / 10, room = window / tick - 1;
    unsigned explained = room < 1                             ? 0
                         : room < (int64_t)HT_COUNT(hits->at) ? (unsigned)room
                                                              : HT_COUNT(hits->at);
    bool crowded =
        explained == 0 ||
        (hits->count >= explained && now - hits->at[(hits->count - explained) % HT_COUNT(hits->at)] < window);

    hits->at[hits->count++ % HT_COUNT(hits->at)] = now;
    /* With a timeout shorter than the gaps between them, keep-alives cannot hide a stall for long. */
    return crowded || keepalive == 0 || timeout * 2 < keepalive;
}
