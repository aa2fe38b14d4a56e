#include "tools/hangtrap/model/totals.h"

#include <string.h>

/* Totals only grow, so of a process's exit record, state line and last sighting, the largest is the latest.
 */
enum { SOURCES = 3 };

static double larger(double a, double b)
{
    return a > b ? a : b;
}

static void add_calls(struct ht_totals *totals, struct ht_map *known, const struct ht_value *const *sources)
{
    const struct ht_value *latest = NULL;
    double most = 0;

    for (size_t s = 0; s < SOURCES; s++) {
        const struct ht_value *calls = ht_get(sources[s], "calls");
        double sum = 0;
        for (size_t i = 0; i < ht_length(calls); i++)
            sum += ht_number(ht_at(ht_at(calls, i), 0), NULL, 0);
        latest = sum > most ? calls : latest;
        most = larger(sum, most);
    }
    for (size_t i = 0; i < ht_length(latest); i++) {
        struct ht_call_total **total =
            (struct ht_call_total **)ht_map_at(known, (uintptr_t)ht_key_at(latest, i), 0);
        if (!*total) {
            *total = HT_NEW(struct ht_call_total, 1);
            (*total)->name = ht_key_at(latest, i);
            HT_PUSH(totals->calls, *total);
        }
        (*total)->count += larger(ht_number(ht_at(ht_at(latest, i), 0), NULL, 0), 0);
        (*total)->failed += larger(ht_number(ht_at(ht_at(latest, i), 1), NULL, 0), 0);
    }
}

static double latest_of(const struct ht_value *const *sources, const char *semaphore, const char *key)
{
    double latest = 0;
    for (size_t s = 0; s < SOURCES; s++)
        latest = larger(latest, ht_number(ht_get(ht_get(sources[s], "gates"), semaphore), key, 0));
    return latest;
}

static void add_queue(struct ht_queue_total *queue, const struct ht_proc *process,
                      const struct ht_value *const *sources)
{
    double waited = latest_of(sources, queue->name, "waited");
    queue->taken += latest_of(sources, queue->name, "taken");
    queue->waits += latest_of(sources, queue->name, "waits");
    queue->bypassed += latest_of(sources, queue->name, "bypassed");
    queue->longest = larger(queue->longest, latest_of(sources, queue->name, "longest"));
    queue->waited += waited;
    if (waited > queue->worst_waited) {
        queue->worst = process;
        queue->worst_waited = waited;
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct ht_call_total *const *)a)->name, (*(struct ht_call_total *const *)b)->name);
}

struct ht_totals ht_add_up(const struct ht_job *job)
{
    struct ht_totals totals = {.queues = {{.name = "register"}, {.name = "context"}}};
    struct ht_map known = {0};

    for (size_t h = 0; h < job->hosts.count; h++) {
        for (size_t i = 0; i < job->hosts.items[h]->processes.count; i++) {
            const struct ht_proc *process = job->hosts.items[h]->processes.items[i];
            const struct ht_events *seen = &process->sightings;
            const struct ht_value *sources[SOURCES] = {
                process->exit ? process->exit->record : NULL, process->state,
                seen->count ? ht_get(seen->items[seen->count - 1]->record, "process") : NULL};
            add_calls(&totals, &known, sources);
            for (size_t q = 0; q < HT_COUNT(totals.queues); q++)
                add_queue(&totals.queues[q], process, sources);
        }
    }
    HT_SORT(totals.calls, by_name);
    return totals;
}
