/* Gives time to the slots, by looking at them every tick. Watchdog thread. Times are milliseconds of the
 * watchdog's own clock, which stands still while the process is suspended. */
#ifndef HT_SAMPLER_H
#define HT_SAMPLER_H

#include "shim/state/slot.h"
#include "shim/watch/polling.h"

/* What has been seen of one slot. */
struct __attribute__((may_alias)) ht_watch {
    int tid; /* 0 if the slot is free */
    struct ht_slot *slot;
    struct ht_sighting {
        uintptr_t frame;
        uint32_t id, done, polls, hits, idle_tests, depth, nested_entries;
    } last;
    int64_t since;        /* it entered its outermost call or, if in none, left it */
    int64_t nested_since; /* it entered its innermost one */
    bool proved;          /* that call is part of a deadlock, or of a job that has one */
    int64_t completed_at, others_worked_at, checked_at;

    int64_t polled_at, polling_since;
    uint32_t polled_id;
    uint32_t polls_before; /* as of the last sample that saw it achieve something */
    struct ht_streak streak;
    struct ht_hits hits;
    int64_t cpu_ns;                    /* its CPU clock at the last tick, or 0 if that was not read */
    uint64_t user_ticks, system_ticks; /* as last read */
    int64_t in_user, in_kernel;        /* their recent growth */

    /* What has been logged of its stall. This outlasts the thread, so that its recovery is logged too. */
    struct ht_stall {
        int tid; /* 0 if there is none */
        enum { HT_LOGGED_NOTHING, HT_LOGGED_LISTENER, HT_LOGGED_STALL } logged;
        int64_t since;
        int64_t given_up_at; /* or 0 */
        bool listener, forgiven, for_peers;
    } stall;
};

_Static_assert(sizeof(struct ht_watch) <= sizeof((struct ht_slot *)0)->watch, "it must fit its slot");

/* Returns the entry after `watch`, or with NULL the first, or NULL at the end. */
struct ht_watch *ht_watch_next(const struct ht_watch *watch);

#define HT_EACH_WATCH(watch) for (struct ht_watch *watch = NULL; (watch = ht_watch_next(watch));)

/* A wait that has outlasted its timeout. */
struct ht_overrun {
    unsigned id;
    int64_t since, timeout;
    bool polling, listener, proved;
};

void ht_sampler_prepare(int64_t tick);

/* Looks at every slot, and publishes this process's activity in the node table. */
void ht_sample(int64_t now);

/* Returns the time of the last sample, and of the last one that saw a watched call completed. */
int64_t ht_sampled_at(void);
int64_t ht_completed_at(void);

/* Says whether a thread is busy-polling, however briefly so far. */
bool ht_watch_is_polling(const struct ht_watch *watch);

bool ht_watch_overrun(const struct ht_watch *watch, struct ht_overrun *overrun);

/* Forgets calls that the thread has left by longjmp or an exception, and frees their semaphore. With
 * `thorough`, a running thread is signalled to learn its stack pointer. Returns true if there were any. */
bool ht_watch_drop_abandoned(struct ht_watch *watch, bool thorough);

/* Returns a thread's entry, or NULL. */
struct ht_watch *ht_watch_of(int tid);

#endif
