/* idle: ranks that sleep outside any watched call, as they do in gloo's collectives, on sockets or on locks.
 * Where those that sleep wait for one that runs, it is a straggler. */
#include "tools/hangtrap/rules/activity.h"
#include "tools/hangtrap/rules/evidence.h"

#include <string.h>

#define ASLEEP_APART 1.0 /* seconds of sleep worth a finding, if the ranks are at different places */
#define ASLEEP_ALIKE 3.0 /* and if they are all at one */
#define USUAL_FACTOR 2.0 /* a sleep is by design until it is this much longer than any that ended */
#define PLACES_SHOWN 3

struct idler {
    const struct ht_value *thread;      /* the one that tells most; NULL if the rank left no stacks */
    const struct ht_snapshot *snapshot; /* that has it */
    const struct ht_proc *child;        /* whose it is, if not the rank's own */
    double idle, longest;               /* now, and in an earlier spell */
    bool for_peers;                     /* it waits in a library that talks to other ranks */
};

struct place {
    struct ht_ranks ranks;
};

struct places {
    struct place **items;
    size_t count, capacity;
};

static bool is_in_file(const struct ht_frame *frame, const char *part)
{
    return frame->python && strstr(frame->file, part);
}

static bool has_file(const struct ht_trace *trace, const char *part)
{
    for (size_t i = 0; i < trace->count; i++)
        if (is_in_file(&trace->items[i], part))
            return true;
    return false;
}

/* Looks only below the user's code: all of a model's forward pass runs under torch/nn/parallel. */
static bool waits_for_peers(const struct ht_trace *trace)
{
    for (const struct ht_frame *at = trace->items; at && at < trace->items + trace->count && !at->user; at++)
        if (is_in_file(at, "/torch/distributed/") || (at->function && ht_starts_with(at->function, "c10d::")))
            return true;
    return false;
}

/* gloo runs each collective on a thread of its own. */
static bool runs_collective(const struct ht_trace *trace)
{
    return ht_trace_has_function(trace, "gloo::transport::tcp::UnboundBuffer::wait");
}

static void take_snapshot(const struct ht_case *c, struct idler *idler, const struct ht_snapshot *snapshot)
{
    const struct ht_proc *process = snapshot->event->process;
    const struct ht_view *view = &c->episode->ranks[process->rank];
    double idle = ht_number(snapshot->event->record, "idle", 0);
    bool loads = has_file(ht_trace_of(c->job, view->thread->record), "/torch/utils/data/");

    idler->idle = idle < idler->idle ? idle : idler->idle;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        const struct ht_value *thread = snapshot->threads.items[i].record;
        const struct ht_trace *trace = ht_trace_of(c->job, thread);
        if (loads && !idler->child && has_file(trace, "/torch/utils/data/_utils/fetch.py")) {
            idler->thread = thread;
            idler->snapshot = snapshot;
            idler->child = process == view->process ? NULL : process;
        }
        idler->for_peers |= !loads && process == view->process && runs_collective(trace);
    }
}

/* Returns NULL if a rank is in a watched call or has failed, which other rules explain. */
static struct idler *idlers_of(const struct ht_case *c, bool timed_out)
{
    struct idler *idlers = HT_NEW(struct idler, (size_t)c->job->size);
    bool any = false;

    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_view *view = &c->episode->ranks[rank];
        const struct ht_proc *process = view->process;
        bool left =
            process && process->exit && !process->signal && !process->action && !c->episode->recovered;
        if (!timed_out && ((left && !ht_exited_well(process)) || (view->thread && view->thread->call)))
            return NULL;
        if (!view->thread || left)
            continue;
        const struct ht_value *record = view->snapshot->event->record;
        idlers[rank] = (struct idler){.thread = view->thread->record,
                                      .snapshot = view->snapshot,
                                      .idle = ht_number(record, "idle", 0),
                                      .longest = ht_number(record, "longest_idle", 0)};
        any |= timed_out || idlers[rank].idle >= ASLEEP_APART;
    }
    for (size_t i = 0; any && i < c->episode->snapshots.count; i++) {
        const struct ht_snapshot *snapshot = c->episode->snapshots.items[i];
        if (idlers[snapshot->event->process->rank].thread)
            take_snapshot(c, &idlers[snapshot->event->process->rank], snapshot);
    }
    for (int rank = 0; any && rank < c->job->size; rank++)
        if (idlers[rank].thread)
            idlers[rank].for_peers |= waits_for_peers(ht_trace_of(c->job, idlers[rank].thread));
    return any ? idlers : NULL;
}

static int fullest_first(const void *a, const void *b)
{
    return ht_ranks_compare(&(*(struct place *const *)a)->ranks, &(*(struct place *const *)b)->ranks);
}

static struct places places_of(const struct ht_case *c, const struct idler *idlers,
                               const struct ht_ranks *ranks)
{
    struct places places = {0};
    struct ht_map known = {0};

    for (size_t i = 0; i < ranks->count; i++) {
        const struct ht_frame *frame = ht_place_of(c->job, idlers[ranks->items[i]].thread);
        const void *name = !frame            ? NULL
                           : frame->file     ? frame->file
                           : frame->function ? frame->function
                                             : frame->module;
        struct place **place =
            (struct place **)ht_map_at(&known, (uintptr_t)name, frame ? (uint64_t)frame->line : 0);
        if (!*place) {
            *place = HT_NEW(struct place, 1);
            HT_PUSH(places, *place);
        }
        ht_ranks_add(&(*place)->ranks, ranks->items[i]);
    }
    HT_SORT(places, fullest_first);
    return places;
}

/* The ranks that left stacks, in two parts. `odd` is empty if nothing sets any apart. */
struct parties {
    struct ht_ranks all, odd, rest;
    bool rest_waits; /* for other ranks, as far as its stacks show */
    size_t places;
};

static struct parties parties_of(const struct ht_case *c, const struct idler *idlers)
{
    struct parties parties = {0};

    for (int rank = 0; rank < c->job->size; rank++) {
        if (idlers[rank].thread) {
            ht_ranks_add(&parties.all, rank);
            ht_ranks_add(idlers[rank].for_peers ? &parties.rest : &parties.odd, rank);
        }
    }
    struct places places = places_of(c, idlers, &parties.all);
    parties.places = places.count;
    parties.rest_waits = parties.odd.count && parties.rest.count;
    if (parties.rest_waits)
        return parties;

    parties.odd = parties.rest = (struct ht_ranks){0};
    if (places.count < 2 || places.items[0]->ranks.count == places.items[1]->ranks.count)
        return parties;
    parties.rest = places.items[0]->ranks;
    for (size_t i = 0; i < parties.all.count; i++)
        if (!ht_ranks_has(&parties.rest, parties.all.items[i]))
            ht_ranks_add(&parties.odd, parties.all.items[i]);
    return parties;
}

/* Returns for how long all these ranks have slept; 0 if each has often slept about as long before. */
static double unusual_sleep(const struct idler *idlers, const struct ht_ranks *ranks)
{
    double idle = 0, usual = 0;

    for (size_t i = 0; i < ranks->count; i++) {
        const struct idler *idler = &idlers[ranks->items[i]];
        idle = !i || idler->idle < idle ? idler->idle : idle;
        usual = !i || idler->longest < usual ? idler->longest : usual;
    }
    return usual > ASLEEP_APART && idle < USUAL_FACTOR * usual ? 0 : idle;
}

static struct ht_activity activity_of(const struct ht_case *c, const struct idler *idler)
{
    struct ht_activity activity = ht_activity_of(c, (struct ht_sleeper){idler->snapshot, idler->thread});

    if (idler->for_peers)
        return (struct ht_activity){.doing = "waiting for other ranks"};
    /* The thread that took a signal has no samples to show that it ran. */
    if (!ht_get(idler->thread, "states") && !ht_get(idler->thread, "syscall") && idler->idle < ASLEEP_APART)
        return (struct ht_activity){.doing = "running", .advice = "look for a loop that does not end"};
    return activity;
}

static void describe_places(struct ht_case *c, struct ht_finding *finding, const struct idler *idlers,
                            const struct ht_ranks *ranks)
{
    struct places places = places_of(c, idlers, ranks);

    for (size_t i = 0; i < places.count && i < PLACES_SHOWN; i++) {
        const struct ht_ranks *there = &places.items[i]->ranks;
        const struct idler *idler = &idlers[there->items[0]];
        ht_evidence(finding, "%s %s been %s in %s%s.", ht_capital(ht_ranks_text(there)),
                    ht_agree(there, "has", "have"), activity_of(c, idler).doing,
                    ht_where(c->job, idler->thread),
                    idler->idle >= ASLEEP_APART ? ht_sprintf(", for %s", ht_duration(idler->idle)) : "");
    }
    if (places.count > PLACES_SHOWN)
        ht_evidence(finding, "Others are at %s.", ht_plural(places.count - PLACES_SHOWN, "more place"));
}

static void explain(struct ht_case *c, struct ht_finding *finding, const struct idler *idlers,
                    const struct parties *parties)
{
    finding->ranks = parties->odd.count ? parties->odd : parties->all;

    int rank = finding->ranks.items[0];
    const struct idler *first = &idlers[rank];
    struct ht_activity activity = activity_of(c, first);
    struct ht_ranks others = {finding->ranks.items + 1, finding->ranks.count - 1, 0};

    ht_locate(finding, rank, first->thread);
    ht_evidence(
        finding, "Rank %d%s has been %s%s:", rank,
        first->child ? ht_sprintf(" waits for its DataLoader, whose worker (pid %d)", first->child->pid) : "",
        activity.doing, first->idle >= ASLEEP_APART ? ht_sprintf(" for %s", ht_duration(first->idle)) : "");
    ht_evidence_trace(finding, ht_trace_of(c->job, first->thread));
    for (size_t i = 0; i < activity.details.count; i++)
        ht_evidence(finding, "%s", activity.details.items[i]);
    describe_places(c, finding, idlers, &others);
    describe_places(c, finding, idlers, &parties->rest);
    if (c->episode->recovered)
        ht_advise(finding, "if such a pause is normal for this program, raise HANGTRAP_TIMEOUT_IDLE.");
    else if (first->for_peers)
        ht_advise(finding, "check that all ranks make the same collectives, in the same order.");
    else
        ht_advise(finding, "%s%s.", activity.advice, ht_at_user_frame(c->job, first->thread));
}

static bool has_timed_out(const struct ht_episode *episode)
{
    for (size_t i = 0; i < episode->stalls.count; i++)
        if (ht_is(episode->stalls.items[i]->record, "class", "idle"))
            return true;
    return false;
}

static bool is_cut_short(const struct ht_case *c)
{
    return c->episode->kind == HT_EPISODE_SIGNAL || c->episode->kind == HT_EPISODE_DUMP;
}

void ht_rule_idle(struct ht_case *c)
{
    bool timed_out = has_timed_out(c->episode);
    const struct idler *idlers = timed_out || is_cut_short(c) ? idlers_of(c, timed_out) : NULL;
    if (!idlers)
        return;

    struct parties parties = parties_of(c, idlers);
    double idle = timed_out ? c->episode->seconds : unusual_sleep(idlers, &parties.all);
    if (!parties.all.count || (!timed_out && idle < (parties.places > 1 ? ASLEEP_APART : ASLEEP_ALIKE)))
        return;

    const char *all = ht_sprintf("%s had done nothing for %s", c->job->size == 1 ? "the rank" : "all ranks",
                                 ht_duration(idle));
    const struct ht_ranks *odd = &parties.odd;
    enum ht_confidence confidence = timed_out || ht_is_telling(c, idle) ? HT_LIKELY : HT_POSSIBLE;
    struct ht_finding *finding =
        !odd->count          ? ht_find(c, timed_out ? HT_LIKELY : HT_POSSIBLE, "%s", all)
        : parties.rest_waits ? ht_find(c, confidence, "%s %s while the others wait; %s",
                                       ht_ranks_on_hosts(c->job, odd), ht_agree(odd, "sleeps", "sleep"), all)
                             : ht_find(c, HT_POSSIBLE, "%s %s apart from the others; %s",
                                       ht_ranks_on_hosts(c->job, odd), ht_agree(odd, "sleeps", "sleep"), all);
    explain(c, finding, idlers, &parties);
}

void ht_rule_unwatched_straggler(struct ht_case *c)
{
    const struct idler *idlers = is_cut_short(c) ? idlers_of(c, false) : NULL;
    if (!idlers)
        return;

    struct parties parties = parties_of(c, idlers);
    double waited = parties.rest_waits ? unusual_sleep(idlers, &parties.rest) : 0;
    if (parties.odd.count && waited >= ASLEEP_APART)
        explain(c,
                ht_find(c, HT_POSSIBLE, "%s kept the other ranks waiting for %s",
                        ht_ranks_on_hosts(c->job, &parties.odd), ht_duration(waited)),
                idlers, &parties);
}
