#include "tools/hangtrap/rules/mutexes.h"

#include "tools/hangtrap/rules/activity.h"
#include "tools/hangtrap/rules/evidence.h"

#define SHOWN_THREADS 5

struct cycle {
    struct ht_sleeper *items;
    size_t count, capacity;
};

/* Returns the cycle that a thread's wait runs into, unless an earlier walk met it. Each thread waits for at
 * most one other, so `walks` need only say which walk came by. A wait with a time limit ends by itself. */
static struct cycle walk_from(const struct ht_episode *episode, struct ht_sleeper start, struct ht_map *walks)
{
    struct cycle cycle = {0};
    struct ht_sleeper at = start;

    for (; at.thread && ht_awaited_tid(at.thread) && !ht_flag(at.thread, "timed");
         at = ht_awaited_thread(episode, at)) {
        const void **walk = (const void **)ht_map_at(walks, (uintptr_t)at.snapshot, (uintptr_t)at.thread);
        if (*walk == start.thread && cycle.count && at.thread == cycle.items[0].thread)
            return cycle;
        if (*walk && *walk != start.thread)
            break;
        if (*walk)
            HT_PUSH(cycle, at);
        *walk = start.thread;
    }
    return (struct cycle){0};
}

/* Threads are read one after another, so mutexes that change hands can seem to form a cycle. Proof: each
 * thread slept without a break from before the first was read until it was read itself. */
static bool is_proved(const struct cycle *cycle)
{
    for (size_t i = 0; i < cycle->count; i++)
        if (!ht_flag(cycle->items[i].thread, "unwoken"))
            return false;
    return true;
}

static bool is_within_process(const struct cycle *cycle)
{
    for (size_t i = 0; i < cycle->count; i++)
        if (cycle->items[i].snapshot != cycle->items[0].snapshot)
            return false;
    return true;
}

static bool was_woken(const struct cycle *cycle)
{
    for (size_t i = 0; i < cycle->count; i++)
        if (ht_get(cycle->items[i].snapshot->event->record, "interval") &&
            !ht_flag(cycle->items[i].thread, "unwoken"))
            return true;
    return false;
}

static void describe(const struct ht_case *c, struct ht_finding *finding, const struct cycle *cycle)
{
    bool joins = false;

    for (size_t i = 0; i < cycle->count && i < SHOWN_THREADS; i++) {
        struct ht_sleeper waiter = cycle->items[i], next = cycle->items[(i + 1) % cycle->count];
        bool mutex = ht_get(waiter.thread, "mutex");
        ht_evidence(finding, "%s of rank %d, in %s, waits for %s.", ht_capital(ht_thread_text(waiter)),
                    waiter.snapshot->event->process->rank, ht_where(c->job, waiter.thread),
                    cycle->count == 1
                        ? "a mutex that it holds itself"
                        : ht_sprintf(mutex ? "a mutex that %s holds" : "%s to end", ht_thread_text(next)));
        joins |= !mutex;
    }
    if (cycle->count > SHOWN_THREADS)
        ht_evidence(finding, "So it goes on through %s.",
                    ht_plural(cycle->count - SHOWN_THREADS, "more thread"));
    ht_advise(finding, "%s",
              cycle->count == 1 ? "look for a path that leaves that mutex locked, or make it recursive."
              : joins           ? "release the mutex before joining a thread that needs it."
                                : "take these mutexes in the same order everywhere.");
}

void ht_find_mutex_cycles(struct ht_case *c)
{
    struct ht_ranks ranks = {0};
    struct cycle first = {0};
    struct ht_map walks = {0};
    bool proved = true;

    for (size_t s = 0; ht_waits_matter(c) && s < c->episode->snapshots.count; s++) {
        const struct ht_snapshot *snapshot = c->episode->snapshots.items[s];
        for (size_t i = 0; i < snapshot->threads.count; i++) {
            struct cycle cycle = walk_from(
                c->episode, (struct ht_sleeper){snapshot, snapshot->threads.items[i].record}, &walks);
            /* One through several processes is the wait-for graph's to find. */
            if (!cycle.count || was_woken(&cycle) || !is_within_process(&cycle))
                continue;
            HT_PUSH(ranks, snapshot->event->process->rank);
            proved &= is_proved(&cycle);
            first = first.count ? first : cycle;
        }
    }
    if (!first.count)
        return;
    ht_ranks_settle(&ranks);

    struct ht_finding *finding =
        ht_find(c, proved ? HT_CERTAIN : HT_LIKELY, "%s %s in a cycle of mutexes",
                ht_ranks_on_hosts(c->job, &ranks), ht_agree(&ranks, "is", "are each"));
    finding->ranks = ranks;
    ht_locate(finding, first.items[0].snapshot->event->process->rank, first.items[0].thread);
    describe(c, finding, &first);
    ht_evidence_waiters(c, finding);
}
