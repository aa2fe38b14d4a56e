/* Ranks that do not take part any more: dead-rank, stopped-rank and missing-ranks. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/ends.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/search.h"

#define TOGETHER 1.0     /* seconds; later deaths may be the launcher's work */
#define NEARLY_FULL 0.85 /* of a memory limit, of which files and the kernel take some */

static const struct ht_value *seen_as(const struct ht_event *sighting)
{
    return ht_get(sighting->record, "process");
}

/* Adds where a process was, from a state line or a sighting. */
static void add_last_seen(struct ht_case *c, struct ht_finding *finding, int rank,
                          const struct ht_value *state)
{
    const struct ht_frame *at = ht_frame_of(c->job, state, "at");

    if (ht_get(state, "call"))
        ht_evidence(finding, "Rank %d was last seen %s %s%s%s.", rank,
                    ht_flag(state, "inside") ? "in" : "after", ht_string(state, "call"),
                    at ? ", called from " : "", at ? ht_frame_text(at) : "");
}

/* Adds a rank's resident size beside its limit, from a state line or a sighting. Returns true if it and the
 * other ranks of its host, which share that limit, had nearly reached it. */
static bool add_memory(struct ht_finding *finding, const struct ht_proc *process,
                       const struct ht_value *state)
{
    double resident = ht_number(state, "resident", 0), others = 0;
    int64_t limit = ht_int(state, "cgroup_memory", ht_int(state, "node_memory", 0));

    if (resident <= 0 || limit <= 0)
        return false;
    for (size_t i = 0; i < process->host->processes.count; i++) {
        const struct ht_proc *other = process->host->processes.items[i];
        if (other != process && !other->exit && !other->forked)
            others += ht_number(other->state, "resident", 0);
    }
    bool full = resident + others >= NEARLY_FULL * (double)limit;
    ht_evidence(finding, "Rank %d last had %s resident%s; %s %s.", process->rank,
                ht_bytes((uint64_t)ht_int(state, "resident", 0)),
                full && others > 0 && others < (double)INT64_MAX
                    ? ht_sprintf(", and its neighbours %s", ht_bytes((uint64_t)others))
                    : "",
                ht_get(state, "cgroup_memory") ? "its cgroup's limit is" : "its node has",
                ht_bytes((uint64_t)limit));
    return full;
}

/* Returns the sighting of a rank's death, unless something that we know of explains it. */
static const struct ht_event *unprovoked_death(const struct ht_case *c, int rank)
{
    const struct ht_proc *process = c->job->ranks[rank];

    if (!process || !process->death || process->exit || process->fault || process->action ||
        ht_last_event(process, "mpi_abort"))
        return NULL;
    if (ht_flag(process->death->record, "ending") || ht_get(seen_as(process->death), "signal"))
        return NULL;
    /* One that answered for a stall was alive then, and so did not cause it by dying. */
    bool before_stall = c->episode->kind == HT_EPISODE_STALL && !c->episode->ranks[rank].snapshot;
    return c->episode->kind == HT_EPISODE_DEATH || before_stall ? process->death : NULL;
}

void ht_rule_dead_rank(struct ht_case *c)
{
    const struct ht_event *first = NULL;
    struct ht_ranks dead = {0};
    int64_t oom_kills = 0;

    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_event *death = unprovoked_death(c, rank);
        if (death && (!first || ht_seconds_between(first, death) < 0))
            first = death;
    }
    for (int rank = 0; first && rank < c->job->size; rank++) {
        const struct ht_event *death = unprovoked_death(c, rank);
        if (death && ht_seconds_between(first, death) <= TOGETHER) {
            int64_t kills = ht_int(death->record, "oom_kills", 0);
            oom_kills = kills > oom_kills ? kills : oom_kills;
            ht_ranks_add(&dead, rank);
        }
    }
    if (dead.count == 0)
        return;

    const struct ht_proc *process = c->job->ranks[dead.items[0]];
    /* Proof: a neighbour found the process gone, with nothing of ours or the launcher's before it. Of
     * several, some may be the launcher's victims. */
    struct ht_finding *finding =
        ht_find(c, dead.count == 1 ? HT_CERTAIN : HT_LIKELY, "%s died%s", ht_ranks_on_hosts(c->job, &dead),
                oom_kills ? ", probably out of memory" : " while the others lived on");
    finding->ranks = dead;
    ht_evidence(finding, "Rank %d found process %d gone, with no exit record or fault.",
                process->death->process->rank, process->pid);
    if (oom_kills)
        ht_evidence(finding, "The job's cgroup has counted %s.", ht_plural((size_t)oom_kills, "OOM kill"));
    else
        ht_evidence(finding,
                    "SIGKILL leaves that, as do rarer signals such as SIGXCPU, SIGPIPE and SIGTRAP.");
    bool full = add_memory(finding, process, seen_as(process->death));
    add_last_seen(c, finding, process->rank, seen_as(process->death));
    ht_evidence_waiters(c, finding);
    if (oom_kills)
        ht_advise(finding, "ask for more memory, or run fewer ranks on each node.");
    else if (full)
        ht_advise(finding,
                  "that is close to the limit: look on %s for an OOM kill of process %d in `dmesg -T`.",
                  process->host->name, process->pid);
    else
        ht_advise(finding, "see which signal the launcher names, and find what sent it to process %d on %s.",
                  process->pid, process->host->name);
}

/* Returns how a neighbour saw a rank that gave no snapshot, if that was with this status; else NULL. */
static const struct ht_value *sighting_of(const struct ht_case *c, int rank, const char *status)
{
    const struct ht_proc *process = c->job->ranks[rank];
    const struct ht_episode *episode = c->episode;

    if (!process || !episode->cause)
        return NULL;
    for (size_t i = 0; i < process->sightings.count; i++) {
        const struct ht_event *sighting = process->sightings.items[i];
        double since = ht_seconds_between(episode->cause, sighting);
        bool in_round = ht_is(sighting->record, "round", ht_string(episode->cause->record, "round"));

        if (ht_is(seen_as(sighting), "status", status) &&
            (in_round || (!episode->ranks[rank].snapshot && since >= -TOGETHER &&
                          (!episode->recovered || since <= episode->seconds))))
            return seen_as(sighting);
    }
    return NULL;
}

void ht_rule_stopped_rank(struct ht_case *c)
{
    struct ht_ranks stopped = {0};

    for (int rank = 0; ht_waits_matter(c) && rank < c->job->size; rank++)
        if (sighting_of(c, rank, "stopped"))
            ht_ranks_add(&stopped, rank);
    if (stopped.count == 0)
        return;

    const struct ht_proc *process = c->job->ranks[stopped.items[0]];
    /* Proof: the kernel gave its state as stopped. */
    struct ht_finding *finding = ht_find(c, HT_CERTAIN, "%s %s stopped", ht_ranks_on_hosts(c->job, &stopped),
                                         ht_agree(&stopped, "was", "were"));
    finding->ranks = stopped;
    ht_evidence(finding,
                "A neighbour saw process %d in state T or t: held by SIGSTOP, a terminal or a debugger.",
                process->pid);
    add_last_seen(c, finding, process->rank, sighting_of(c, process->rank, "stopped"));
    ht_evidence_waiters(c, finding);
    ht_advise(finding,
              "detach any debugger. If the job is still there, resume the rank on %s:", process->host->name);
    ht_advise(finding, "    kill -CONT %d", process->pid);
}

/* What a host's silence has to be measured against. */
struct silence {
    double newest_state;     /* by the file system's clock */
    struct ht_map answering; /* hosts with a rank that has a view */
};

static struct silence measure_silence(const struct ht_case *c)
{
    struct silence silence = {0};

    for (size_t i = 0; i < c->job->hosts.count; i++)
        if (c->job->hosts.items[i]->state_written > silence.newest_state)
            silence.newest_state = c->job->hosts.items[i]->state_written;
    for (int rank = 0; rank < c->job->size; rank++)
        if (c->episode->ranks[rank].snapshot || c->episode->ranks[rank].stall)
            *ht_map_at(&silence.answering, (uintptr_t)c->job->ranks[rank]->host, 0) = c->job->ranks[rank];
    return silence;
}

static bool is_silent(struct ht_case *c, const struct silence *silence, int rank)
{
    const struct ht_proc *process = c->job->ranks[rank];
    const struct ht_finding *dead = ht_found(c, "dead-rank");

    if (!process || ht_lacks_events(process->host))
        return false;
    if (c->episode->ranks[rank].snapshot || process->exit || process->fault ||
        sighting_of(c, rank, "stopped") || (dead && ht_ranks_has(&dead->ranks, rank)))
        return false;
    if (sighting_of(c, rank, "silent"))
        return true;
    if (ht_map_get(&silence->answering, (uintptr_t)process->host, 0))
        return false;
    /* A launcher's SIGKILL may come before a host has answered its SIGTERM. */
    return c->episode->kind == HT_EPISODE_STALL || ht_has_missed_beats(process->host, silence->newest_state);
}

/* Says whether some rank waits for communication without our knowing with whom. */
static bool waits_blindly(const struct ht_graph *graph)
{
    for (int rank = 0; rank < graph->job->size; rank++)
        if (graph->vertices.items[rank].kind == HT_RANK_WAITING && graph->vertices.items[rank].partial)
            return true;
    return false;
}

static void explain_silence(struct ht_case *c, struct ht_finding *finding, const struct silence *silence)
{
    const struct ht_proc *lost = c->job->ranks[finding->ranks.items[0]];

    if (sighting_of(c, lost->rank, "silent"))
        ht_evidence(finding, "Rank %d exists, but its watchdog does not run: it may be frozen.", lost->rank);
    else if (ht_has_missed_beats(lost->host, silence->newest_state))
        ht_evidence(finding, "The last heartbeat of %s came %s before that of the other hosts.",
                    lost->host->name, ht_duration(silence->newest_state - lost->host->state_written));
    else
        ht_evidence(finding, "No rank on %s answered the request for stacks.", lost->host->name);
    add_last_seen(c, finding, lost->rank, lost->state);
    ht_advise(finding, "check whether %s is up, and can reach the network and the log directory.",
              lost->host->name);
}

static void find_all_killed(struct ht_case *c)
{
    struct ht_ranks gone = {0};

    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_proc *process = c->job->ranks[rank];
        if (process && ht_lacks_events(process->host))
            return;
        if (process && ht_has_vanished(c->job, process))
            ht_ranks_add(&gone, rank);
        else if (process && !ht_last_event(process, "mpi_finalize"))
            return; /* it still runs, or left early, which is a finding of its own */
    }
    if (gone.count == 0)
        return;

    struct ht_finding *finding =
        ht_find(c, HT_POSSIBLE, "%s ended without a word, and nobody saw which went first",
                ht_ranks_on_hosts(c->job, &gone));
    ht_evidence(finding,
                "There is no exit record, fault or stall. SIGKILL leaves that, and so does losing a host.");
    ht_evidence(
        finding,
        "Some launchers, Hydra among them, kill all ranks within milliseconds of one's death or MPI error.");
    const struct ht_proc *largest = c->job->ranks[gone.items[0]];
    for (size_t i = 1; i < gone.count; i++)
        if (ht_int(c->job->ranks[gone.items[i]]->state, "resident", 0) >
            ht_int(largest->state, "resident", 0))
            largest = c->job->ranks[gone.items[i]];
    bool full = add_memory(finding, largest, largest->state);
    add_last_seen(c, finding, gone.items[0], c->job->ranks[gone.items[0]]->state);
    ht_advise(finding, "see the job's output for an MPI error or the first rank to end%s.",
              full ? ", and `dmesg -T` for an OOM kill, since memory was nearly full" : "");
}

void ht_rule_missing_ranks(struct ht_case *c)
{
    if (c->episode->kind == HT_EPISODE_NONE || c->episode->kind == HT_EPISODE_DUMP)
        find_all_killed(c);
    if (!ht_waits_matter(c))
        return;

    struct silence silence = measure_silence(c);
    struct ht_ranks silent = {0};
    for (int rank = 0; rank < c->job->size; rank++)
        if (is_silent(c, &silence, rank))
            ht_ranks_add(&silent, rank);
    if (silent.count == 0)
        return;

    const struct ht_graph *graph = ht_graph_of(c);
    bool awaited = ht_waiters_for(graph, &silent).count > 0;
    if (c->episode->kind == HT_EPISODE_DUMP || !(awaited || waits_blindly(graph))) {
        ht_remark(c, "Nothing was heard from %s.", ht_ranks_on_hosts(c->job, &silent));
        return;
    }

    struct ht_finding *finding =
        ht_find(c, awaited ? HT_LIKELY : HT_POSSIBLE, "nothing was heard from %s, whose state is unknown",
                ht_ranks_on_hosts(c->job, &silent));
    finding->ranks = silent;
    ht_evidence_waiters(c, finding);
    explain_silence(c, finding, &silence);
}

static void find_missing_files(struct ht_case *c, const struct ht_ranks *ranks)
{
    const struct ht_proc *first = c->job->ranks[ranks->items[0]];
    struct ht_finding *finding =
        ht_find(c, HT_POSSIBLE, "what happened to %s is unknown, because log files are missing",
                ht_ranks_on_hosts(c->job, ranks));

    ht_evidence(finding, "The state file of %s is here, but no event of it could be read.",
                first->host->name);
    add_last_seen(c, finding, first->rank, first->state);
    ht_advise(finding, "copy all the job's .jsonl files into %s, and report again.", c->job->directory);
}

/* Ranks with no log may only have waited like the rest, so any cause that the logs do show comes first. */
void ht_rule_missing_logs(struct ht_case *c)
{
    struct ht_ranks unlogged = {0}, incomplete = {0};

    for (int rank = 0; rank < c->job->size; rank++)
        if (!c->job->ranks[rank] || ht_lacks_events(c->job->ranks[rank]->host))
            ht_ranks_add(c->job->ranks[rank] ? &incomplete : &unlogged, rank);
    if (!ht_waits_matter(c) || c->episode->kind == HT_EPISODE_DUMP) {
        /* "No findings" would claim too much. */
        if (incomplete.count && c->episode->kind != HT_EPISODE_FAULT)
            find_missing_files(c, &incomplete);
        return;
    }
    if (!unlogged.count && !incomplete.count)
        return;

    /* A rank that makes no watched call logs nothing, and is no worse for it. */
    const struct ht_graph *graph = ht_graph_of(c);
    if (incomplete.count && (ht_waiters_for(graph, &incomplete).count || waits_blindly(graph)))
        find_missing_files(c, &incomplete);
    bool awaited = unlogged.count && ht_waiters_for(graph, &unlogged).count;
    if (!unlogged.count || !(awaited || waits_blindly(graph)))
        return;

    const char *ranks = ht_ranks_text(&unlogged);
    struct ht_finding *finding = ht_find(c, awaited ? HT_LIKELY : HT_POSSIBLE,
                                         "nothing was heard from %s, whose state is unknown", ranks);
    finding->ranks = unlogged;
    ht_evidence_waiters(c, finding);
    ht_evidence(finding, "%s logged nothing at all, or some hosts' log files are missing here.",
                ht_capital(ranks));
    ht_advise(finding,
              "check that %s started, reached MPI_Init, got LD_PRELOAD, and can write to HANGTRAP_DIR.",
              ranks);
}

/* A terminated job's long waits may lead to ranks that were killed before they could log their stacks. */
void ht_rule_cut_off(struct ht_case *c)
{
    if (c->episode->kind != HT_EPISODE_SIGNAL)
        return;

    const struct ht_graph *graph = ht_graph_of(c);
    struct ht_ends ends = ht_find_ends(graph, HT_RANK_UNSEEN, false);
    double waited = ht_longest_wait_for(graph, &ends.ranks);
    if (!ends.edge || !ht_is_telling(c, waited))
        return;

    struct ht_finding *finding =
        ht_find(c, HT_POSSIBLE, "the waits lead to %s, which left no stacks when the job was terminated",
                ht_ranks_on_hosts(c->job, &ends.ranks));
    finding->ranks = ends.ranks;
    ht_evidence_waiters(c, finding);
    ht_evidence(finding, "The longest wait had lasted %s.", ht_duration(waited));
    ht_evidence(finding,
                "A rank that is killed before it logs may have been stuck, working or waiting in turn.");
    const struct ht_proc *process = c->job->ranks[ends.edge->to];
    if (process)
        add_last_seen(c, finding, process->rank, process->state);
    ht_advise(finding, "run again with HANGTRAP_TIMEOUT below that wait, so that every rank logs in time.");
}
