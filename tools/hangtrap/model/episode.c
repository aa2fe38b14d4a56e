#include "tools/hangtrap/model/episode.h"

#include "tools/hangtrap/model/faults.h"
#include <string.h>

#define RECOVERED_DIAGNOSED 3

struct ranked_fault {
    const struct ht_event *event;
    int doubt;
    double time;
};

static const struct ht_thread *telling_thread(const struct ht_snapshot *snapshot,
                                              const struct ht_event *stall)
{
    const struct ht_thread *best = NULL;
    int best_score = -1;

    for (size_t i = 0; snapshot && i < snapshot->threads.count; i++) {
        const struct ht_thread *thread = &snapshot->threads.items[i];
        bool named = stall && thread->call && thread->tid == ht_int(stall->record, "tid", -1);
        /* A main thread that only waits for the others says less than one of them in a call. */
        bool leads = thread->main && (thread->call || !ht_is(thread->record, "syscall", "futex"));
        int score = 16 * (named && !thread->queued) + 8 * thread->stalled + 4 * leads + 2 * !!thread->call +
                    thread->main;
        if (score > best_score) {
            best = thread;
            best_score = score;
        }
    }
    return best;
}

/* A stall, fault or abort tells where its own thread was, which is worth more than an older snapshot. */
static const struct ht_snapshot *snapshot_from(const struct ht_event *event, bool stalled)
{
    struct ht_snapshot *snapshot = HT_NEW(struct ht_snapshot, 1);
    struct ht_thread thread = ht_thread_from(event->record);
    thread.stalled = stalled;
    thread.main = thread.tid == event->process->pid;
    *snapshot = (struct ht_snapshot){.event = event, .round = ht_intern_string(""), .reason = event->type};
    HT_PUSH(snapshot->threads, thread);
    return snapshot;
}

static bool shows_stall(const struct ht_snapshot *snapshot, const struct ht_event *stall)
{
    const struct ht_thread *thread = telling_thread(snapshot, stall);
    if (!thread || snapshot->event->mono >= stall->mono)
        return thread;
    double began = stall->mono - ht_number(stall->record, "seconds", 0);
    return thread->call && snapshot->event->mono >= began;
}

static struct ht_episode *new_episode(const struct ht_job *job, const struct ht_stall_set *set)
{
    struct ht_episode *episode = HT_NEW(struct ht_episode, 1);
    episode->stalls = set->stalls;
    episode->seconds = set->seconds;
    episode->ranks = HT_NEW(struct ht_view, (size_t)job->size);
    for (int rank = 0; rank < job->size; rank++)
        episode->ranks[rank].process = job->ranks[rank];
    for (size_t i = 0; i < set->stalls.count; i++) {
        const struct ht_event *stall = set->stalls.items[i];
        struct ht_view *view = &episode->ranks[stall->process->rank];
        if (!view->stall ||
            (stall->process == view->stall->process ? stall->mono < view->stall->mono
                                                    : stall->process == job->ranks[stall->process->rank]))
            *view = (struct ht_view){.process = stall->process, .stall = stall};
        if (!episode->cause || ht_seconds_between(stall, episode->cause) > 0)
            episode->cause = stall;
    }
    episode->kind = episode->cause ? HT_EPISODE_STALL : HT_EPISODE_NONE;
    return episode;
}

static bool is_by_signal(const struct ht_snapshot *snapshot)
{
    return strcmp(snapshot->reason, "signal") == 0;
}

static void add_other_process(struct ht_episode *episode, const struct ht_proc *process,
                              const struct ht_stall_set *shown)
{
    for (size_t i = process->snapshots.count; i > 0; i--) {
        const struct ht_snapshot *snapshot = process->snapshots.items[i - 1];
        if (ht_stall_set_has_round(shown, snapshot->round) ||
            (episode->kind == HT_EPISODE_SIGNAL && is_by_signal(snapshot))) {
            HT_PUSH(episode->snapshots, snapshot);
            return;
        }
    }
}

static void finish_views(const struct ht_job *job, struct ht_episode *episode)
{
    struct ht_stall_set shown = {0};

    for (struct ht_view *view = episode->ranks; view < episode->ranks + job->size; view++) {
        if (view->stall && !shows_stall(view->snapshot, view->stall))
            view->snapshot = snapshot_from(view->stall, true);
        if (view->earlier == view->snapshot)
            view->earlier = NULL;
        view->thread = telling_thread(view->snapshot, view->stall);
        if (view->snapshot) {
            HT_PUSH(episode->snapshots, view->snapshot);
            ht_stall_set_add_round(&shown, view->snapshot->round);
        }
    }
    for (size_t h = 0; h < job->hosts.count; h++) {
        for (size_t i = 0; i < job->hosts.items[h]->processes.count; i++) {
            const struct ht_proc *process = job->hosts.items[h]->processes.items[i];
            if (episode->ranks[process->rank].process != process)
                add_other_process(episode, process, &shown);
        }
    }
}

static const struct ht_snapshot *answer_to(const struct ht_proc *process, const char *round)
{
    for (size_t i = 0; process && i < process->snapshots.count; i++)
        if (process->snapshots.items[i]->round == round)
            return process->snapshots.items[i];
    return NULL;
}

/* Returns the index of a process's first snapshot in a set of rounds, or else their count. */
static size_t first_answer(const struct ht_proc *process, const struct ht_stall_set *set)
{
    size_t i = 0;
    while (i < process->snapshots.count && !ht_stall_set_has_round(set, process->snapshots.items[i]->round))
        i++;
    return i;
}

/* Ranks that moved on make views from different rounds contradict each other, so take the fullest one. */
static const char *fullest_round(const struct ht_job *job, const struct ht_stall_set *set)
{
    struct ht_map counts = {0};
    const char *fullest = NULL;
    size_t most = 0;

    for (int rank = 0; rank < job->size; rank++) {
        for (size_t i = 0; job->ranks[rank] && i < job->ranks[rank]->snapshots.count; i++) {
            const char *round = job->ranks[rank]->snapshots.items[i]->round;
            if (!ht_stall_set_has_round(set, round))
                continue;
            size_t **count = (size_t **)ht_map_at(&counts, (uintptr_t)round, 0);
            *count = *count ? *count : HT_NEW(size_t, 1);
            if (++**count > most) {
                most = **count;
                fullest = round;
            }
        }
    }
    return fullest;
}

static struct ht_episode *recovered_episode(const struct ht_job *job, const struct ht_stall_set *set)
{
    struct ht_episode *episode = new_episode(job, set);
    const char *round = fullest_round(job, set);

    episode->recovered = true;
    for (struct ht_view *view = episode->ranks; view < episode->ranks + job->size; view++) {
        size_t first = view->process ? first_answer(view->process, set) : 0;
        view->snapshot = answer_to(view->process, round);
        if (view->process && first < view->process->snapshots.count)
            view->earlier = view->process->snapshots.items[first];
        if (!view->snapshot)
            view->snapshot = view->earlier;
    }
    finish_views(job, episode);
    return episode;
}

struct ht_episode *ht_round_episode(const struct ht_job *job, const char *round)
{
    struct ht_episode *episode = new_episode(job, &(struct ht_stall_set){0});
    round = ht_intern_string(round);
    episode->kind = HT_EPISODE_DUMP;
    for (struct ht_view *view = episode->ranks; view < episode->ranks + job->size; view++) {
        view->snapshot = answer_to(view->process, round);
        if (view->snapshot && !episode->cause)
            episode->cause = view->snapshot->event;
    }
    finish_views(job, episode);
    return episode;
}

/* A snapshot at a signal may show a rank reacting to the loss of others, so it comes second. */
static void choose_last_snapshot(struct ht_view *view, const struct ht_stall_set *open)
{
    const struct ht_proc *process = view->process;
    size_t first = first_answer(process, open);
    const struct ht_snapshot *at_signal = NULL;

    for (size_t i = 0; i < process->snapshots.count; i++) {
        const struct ht_snapshot *snapshot = process->snapshots.items[i];
        if (is_by_signal(snapshot))
            at_signal = snapshot;
        else if (i >= first)
            view->snapshot = snapshot;
    }
    if (view->snapshot)
        view->earlier = process->snapshots.items[first];
    if (at_signal && (!view->snapshot || (view->stall && !shows_stall(view->snapshot, view->stall))))
        view->snapshot = at_signal;
}

double ht_fault_began(const struct ht_event *fault)
{
    return ht_number(fault->record, "began", fault->mono);
}

static bool is_unexplained_death(const struct ht_proc *process)
{
    return process->death && !ht_flag(process->death->record, "ending") && !process->fault &&
           !process->signal && !process->action && !process->exit && !ht_last_event(process, "mpi_abort");
}

bool ht_fault_is_late(const struct ht_event *fault)
{
    const struct ht_host *host = fault->process->host;
    double began = ht_fault_began(fault);

    for (size_t i = 0; i < host->processes.count; i++) {
        const struct ht_proc *other = host->processes.items[i];
        if (other->action && other->action->mono <= began && !ht_is(other->action->record, "action", "stop"))
            return true;
        if (other->signal && other->signal->mono <= began && !other->forked &&
            !ht_flag(other->signal->record, "handled"))
            return true;
        if (is_unexplained_death(other) && !other->forked && other->death->mono <= began)
            return true;
    }
    return false;
}

/* Returns a process's first fault or MPI_Abort. */
static const struct ht_event *fault_of(const struct ht_proc *process)
{
    const struct ht_event *aborted = ht_last_event(process, "mpi_abort");
    const struct ht_event *fault = process->fault;
    return aborted && (!fault || aborted->mono < ht_fault_began(fault)) ? aborted : fault;
}

static int by_likelihood(const void *a, const void *b)
{
    const struct ranked_fault *first = a;
    const struct ranked_fault *second = b;
    return first->doubt != second->doubt ? first->doubt - second->doubt
                                         : HT_COMPARE(first->time, second->time);
}

/* Returns what to add to a host's monotonic clock to compare it with others. Ranks leave MPI_Init together.
 */
static double clock_offset(const struct ht_host *host, bool by_mpi_init)
{
    for (size_t i = 0; by_mpi_init && i < host->events.count; i++)
        if (strcmp(host->events.items[i]->type, "mpi_init") == 0)
            return -host->events.items[i]->mono;
    return host->events.count ? host->events.items[0]->wall - host->events.items[0]->mono : 0;
}

static struct ht_events ordered_faults(const struct ht_job *job)
{
    HT_LIST(struct ranked_fault) ranked = {0};
    struct ht_events faults = {0};
    bool by_mpi_init = true;

    for (size_t h = 0; h < job->hosts.count; h++) {
        for (size_t i = 0; i < job->hosts.items[h]->processes.count; i++) {
            const struct ht_proc *process = job->hosts.items[h]->processes.items[i];
            const struct ht_event *fault = fault_of(process);
            if (!fault)
                continue;
            int doubt = 2 * ht_fault_is_late(fault) + (job->ranks[process->rank] != process);
            HT_PUSH(ranked, (struct ranked_fault){fault, doubt, ht_fault_began(fault)});
            by_mpi_init = by_mpi_init && ht_last_event(job->ranks[process->rank], "mpi_init");
        }
    }
    for (size_t i = 0; i < ranked.count; i++)
        ranked.items[i].time += clock_offset(ranked.items[i].event->process->host, by_mpi_init);
    HT_SORT(ranked, by_likelihood);
    for (size_t i = 0; i < ranked.count; i++)
        HT_PUSH(faults, ranked.items[i].event);
    return faults;
}

/* What happened to a process after it answered a stall's round came after that stall, whatever the clocks
 * say. */
static bool follows_stall(const struct ht_proc *process, double mono, const struct ht_stall_set *open)
{
    size_t first = first_answer(process, open);
    for (size_t i = 0; i < open->stalls.count; i++)
        if (open->stalls.items[i]->process == process && open->stalls.items[i]->mono < mono)
            return true;
    return first < process->snapshots.count && process->snapshots.items[first]->event->mono < mono;
}

static const struct ht_event *first_death(const struct ht_job *job, const struct ht_stall_set *open)
{
    const struct ht_proc *first = NULL;
    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_proc *process = job->ranks[rank];
        if (process && is_unexplained_death(process) &&
            (!first || ht_seconds_between(process->death, first->death) > 0))
            first = process;
    }
    return first && !follows_stall(first, first->death->mono, open) ? first->death : NULL;
}

static void choose_cause(const struct ht_job *job, struct ht_episode *episode,
                         const struct ht_stall_set *open)
{
    const struct ht_event *fault = episode->faults.count ? episode->faults.items[0] : NULL;
    const struct ht_event *death = first_death(job, open);
    const struct ht_events *signals = ht_events_of(job, "signal");

    if (fault && (ht_fault_is_late(fault) || follows_stall(fault->process, ht_fault_began(fault), open)))
        fault = NULL;
    if (fault && (job->ranks[fault->process->rank] != fault->process || ht_fault_is_doubtful(job, fault)) &&
        (death || open->stalls.count))
        fault = NULL; /* a helper's crash, or one that may have passed, is less likely to be the cause */
    /* Launchers kill the rest after a fault, and on other hosts that looks like a plain death. */
    if (fault || death) {
        episode->kind = fault ? HT_EPISODE_FAULT : HT_EPISODE_DEATH;
        episode->cause = fault ? fault : death;
    }
    for (size_t i = 0; i < signals->count && !episode->cause; i++) {
        if (job->ranks[signals->items[i]->process->rank] == signals->items[i]->process) {
            episode->kind = HT_EPISODE_SIGNAL;
            episode->cause = signals->items[i];
        }
    }
}

static bool exited_badly(const struct ht_job *job)
{
    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_proc *process = job->ranks[rank];
        if (process && process->exit && !ht_exited_well(process))
            return true;
    }
    return false;
}

static const char *latest_dump(const struct ht_job *job)
{
    const struct ht_events *snapshots = ht_events_of(job, "snapshot");
    for (size_t i = snapshots->count; i > 0; i--)
        if (ht_is(snapshots->items[i - 1]->record, "reason", "dump"))
            return ht_string(snapshots->items[i - 1]->record, "round");
    return NULL;
}

static struct ht_episode *last_episode(const struct ht_job *job, const struct ht_stall_set *open)
{
    struct ht_episode *episode = new_episode(job, open);

    episode->faults = ordered_faults(job);
    choose_cause(job, episode, open);
    bool failed =
        open->stalls.count || episode->faults.count || episode->kind == HT_EPISODE_DEATH || exited_badly(job);
    const char *dump = episode->cause || failed ? NULL : latest_dump(job);
    if (dump)
        return ht_round_episode(job, dump);

    episode->failed = failed;
    for (struct ht_view *view = episode->ranks; view < episode->ranks + job->size; view++)
        if (view->process)
            choose_last_snapshot(view, open);
    for (size_t i = 0; i < episode->faults.count; i++) {
        const struct ht_event *fault = episode->faults.items[i];
        struct ht_view *view = &episode->ranks[fault->process->rank];
        if (fault == episode->cause)
            *view = (struct ht_view){.process = fault->process};
        if (view->process == fault->process && !view->snapshot)
            view->snapshot = snapshot_from(fault, false);
    }
    finish_views(job, episode);
    return episode;
}

struct ht_episodes ht_find_episodes(const struct ht_job *job)
{
    struct ht_stalls stalls = ht_sort_stalls(job);
    struct ht_episodes episodes = {.last = last_episode(job, &stalls.open),
                                   .recovered_count = stalls.recovered.count,
                                   .unlogged = stalls.unlogged,
                                   .listeners = stalls.listeners};
    for (size_t i = 0; i < stalls.recovered.count && i < RECOVERED_DIAGNOSED; i++)
        HT_PUSH(episodes.recovered, recovered_episode(job, stalls.recovered.items[i]));
    return episodes;
}

bool ht_has_waited_long(const struct ht_snapshot *snapshot, const struct ht_thread *thread,
                        const struct ht_episode *episode)
{
    /* One that has moved is in a later call than the one that stalled. */
    if ((thread->stalled && !thread->moved) || ht_number(thread->call, "seconds", 0) >= HT_LONG_WAIT)
        return true;
    return episode->kind == HT_EPISODE_STALL && ht_get(snapshot->event->record, "interval") && !thread->moved;
}
