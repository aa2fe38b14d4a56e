#include "tools/hangtrap/model/stalls.h"

#include <string.h>

/* The library's ration: so many stalls at once, and then one in each interval. */
#define RATION 20
#define RATION_SECONDS 300.0

struct span {
    const struct ht_event *stall;
    struct ht_strings rounds;
    double seconds;
};

struct round {
    struct round *joined; /* a union-find forest */
    struct ht_stall_set *set;
};

struct sorter {
    struct ht_stalls result;
    HT_LIST(struct span) open, ended; /* `open` is of one process at a time */
    struct ht_map rounds;
};

void ht_stall_set_add_round(struct ht_stall_set *set, const char *round)
{
    *ht_map_at(&set->rounds, (uintptr_t)round, 0) = (void *)round;
}

bool ht_stall_set_has_round(const struct ht_stall_set *set, const char *round)
{
    return ht_map_get(&set->rounds, (uintptr_t)round, 0);
}

static void add_span(struct ht_stall_set *set, const struct span *span)
{
    HT_PUSH(set->stalls, span->stall);
    for (size_t i = 0; i < span->rounds.count; i++)
        ht_stall_set_add_round(set, span->rounds.items[i]);
    if (span->seconds > set->seconds)
        set->seconds = span->seconds;
}

/* Ends the open stall of the event's thread, if there is one. */
static void end_stall(struct sorter *sorter, const struct ht_event *event, double seconds)
{
    for (size_t i = sorter->open.count; i > 0; i--) {
        struct span *span = &sorter->open.items[i - 1];
        if (ht_int(span->stall->record, "tid", 0) == ht_int(event->record, "tid", 0)) {
            span->seconds = seconds > span->seconds ? seconds : span->seconds;
            HT_PUSH(sorter->ended, *span);
            *span = sorter->open.items[--sorter->open.count];
            return;
        }
    }
}

/* A rank that is stopped or killed just after MPI_Init has no time to log that it got over a stall there. */
static void end_start_up(struct sorter *sorter, const struct ht_event *init)
{
    for (size_t i = 0; i < sorter->open.count; i++) {
        const struct ht_event *stall = sorter->open.items[i].stall;
        if (ht_starts_with(ht_string(stall->record, "call"), "MPI_Init"))
            end_stall(sorter, stall, sorter->open.items[i].seconds + init->mono - stall->mono);
    }
}

static void begin_stall(struct sorter *sorter, const struct ht_event *event)
{
    struct span span = {.stall = event, .seconds = ht_number(event->record, "seconds", 0)};
    end_stall(sorter, event, 0);
    if (ht_flag(event->record, "listener")) {
        HT_PUSH(sorter->result.listeners, event);
        return;
    }
    HT_PUSH(span.rounds, ht_string(event->record, "round"));
    HT_PUSH(sorter->open, span);
}

/* A stall lasted at least until the last sign of its process. The state file outlives the events. */
static double lasted(const struct ht_proc *process, const struct span *span)
{
    double logged =
        span->seconds + process->events.items[process->events.count - 1]->mono - span->stall->mono;
    double seen = ht_flag(process->state, "inside") ? ht_number(process->state, "seconds", 0) : 0;
    return seen > logged ? seen : logged;
}

static void sort_process(struct sorter *sorter, const struct ht_proc *process)
{
    bool acted = false;

    sorter->open.count = 0;
    for (size_t e = 0; e < process->events.count; e++) {
        const struct ht_event *event = process->events.items[e];
        if (strcmp(event->type, "stall") == 0)
            begin_stall(sorter, event);
        else if (strcmp(event->type, "recovered") == 0 &&
                 !acted) /* the abort of its peers also ends a call */
            end_stall(sorter, event, ht_number(event->record, "seconds", 0));
        else if (strcmp(event->type, "mpi_init") == 0)
            end_start_up(sorter, event);
        else if (strcmp(event->type, "action") == 0)
            acted = !ht_is(event->record, "action", "stop");
        else if (strcmp(event->type, "snapshot") == 0)
            for (size_t i = 0; i < sorter->open.count; i++)
                HT_PUSH(sorter->open.items[i].rounds, ht_string(event->record, "round"));
    }
    for (size_t i = 0; i < sorter->open.count; i++) {
        struct span span = sorter->open.items[i];
        span.seconds = lasted(process, &span);
        if (ht_exited_well(process) && !process->signal && !acted)
            HT_PUSH(sorter->ended, span);
        else
            add_span(&sorter->result.open, &span);
    }
}

static void take_unlogged(struct ht_unlogged *unlogged, const struct ht_proc *process,
                          const struct ht_value *record)
{
    int64_t count = ht_int(record, "unlogged_stalls", 0);
    if (count <= 0)
        return;
    if (count > unlogged->count) {
        unlogged->count = count;
        unlogged->process = process;
    }
    if (ht_number(record, "longest_unlogged", 0) > unlogged->longest)
        unlogged->longest = ht_number(record, "longest_unlogged", 0);
}

/* An old log, or that of a process that was killed, does not count them, but it shows that the ration ran
 * out. */
static void find_unlogged(struct ht_unlogged *unlogged, const struct ht_proc *process)
{
    double spent_until = 0;

    take_unlogged(unlogged, process, process->state);
    for (size_t e = 0; e < process->events.count; e++) {
        const struct ht_event *event = process->events.items[e];
        bool stall = strcmp(event->type, "stall") == 0;
        if (stall || event == process->exit || strcmp(event->type, "recovered") == 0)
            take_unlogged(unlogged, process, event->record);
        if (!stall || ht_flag(event->record, "listener"))
            continue;
        spent_until = (spent_until > event->mono ? spent_until : event->mono) + RATION_SECONDS;
        if (!unlogged->process && spent_until - event->mono > (RATION - 1) * RATION_SECONDS)
            unlogged->process = process;
    }
}

static struct round *root_of(struct sorter *sorter, const char *name)
{
    void **slot = ht_map_at(&sorter->rounds, (uintptr_t)name, 0);
    if (!*slot)
        *slot = HT_NEW(struct round, 1);
    struct round *round = *slot;
    for (; round->joined; round = round->joined)
        if (round->joined->joined)
            round->joined = round->joined->joined;
    return round;
}

static int longest_first(const void *a, const void *b)
{
    return HT_COMPARE((*(struct ht_stall_set *const *)b)->seconds,
                      (*(struct ht_stall_set *const *)a)->seconds);
}

static void group_recovered(struct sorter *sorter)
{
    for (size_t s = 0; s < sorter->ended.count; s++) {
        const struct ht_strings *rounds = &sorter->ended.items[s].rounds;
        struct round *root = root_of(sorter, rounds->items[0]);
        for (size_t i = 1; i < rounds->count; i++) {
            struct round *other = root_of(sorter, rounds->items[i]);
            if (other != root)
                other->joined = root;
        }
    }
    for (size_t s = 0; s < sorter->ended.count; s++) {
        struct round *root = root_of(sorter, sorter->ended.items[s].rounds.items[0]);
        if (!root->set) {
            root->set = HT_NEW(struct ht_stall_set, 1);
            HT_PUSH(sorter->result.recovered, root->set);
        }
        add_span(root->set, &sorter->ended.items[s]);
    }
    HT_SORT(sorter->result.recovered, longest_first);
}

struct ht_stalls ht_sort_stalls(const struct ht_job *job)
{
    struct sorter sorter = {0};
    for (size_t h = 0; h < job->hosts.count; h++)
        for (size_t i = 0; i < job->hosts.items[h]->processes.count; i++) {
            sort_process(&sorter, job->hosts.items[h]->processes.items[i]);
            find_unlogged(&sorter.result.unlogged, job->hosts.items[h]->processes.items[i]);
        }
    group_recovered(&sorter);
    return sorter.result;
}
