#include "tools/hangtrap/rules/children.h"

#include "tools/hangtrap/rules/activity.h"
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/ranks.h"

#include <signal.h>

/* Says whether the thread waits on something that is known to be alive, and so not on the dead child. */
static bool has_live_peer(struct ht_sleeper sleeper)
{
    const struct ht_value *peers = ht_get(sleeper.thread, "peers");

    for (size_t i = 0; i < ht_length(peers); i++)
        if (ht_int(ht_at(peers, i), "pid", 0) != sleeper.snapshot->event->process->pid)
            return true;
    return ht_get(sleeper.thread, "lock") || (ht_get(sleeper.thread, "socket") && !ht_length(peers));
}

/* A rank that has made a watched call since the crash, as `got_over` says, must be in a wait that a child
 * could end. */
static bool may_wait_for_child(struct ht_sleeper sleeper, bool got_over)
{
    const char *file = ht_string(sleeper.thread, "file");
    bool on_pipe = ht_starts_with(file, "pipe:") || ht_starts_with(file, "socket:");

    if (ht_call_of(sleeper.thread) || ht_computes(sleeper.thread) || (*file && !on_pipe) ||
        ht_int(sleeper.thread, "fd", -1) == 0)
        return false;
    if (!got_over)
        return !ht_get(sleeper.thread, "lock") && !ht_is(ht_get(sleeper.thread, "socket"), "protocol", "tcp");
    return (on_pipe || ht_is(sleeper.thread, "syscall", "futex")) && !has_live_peer(sleeper);
}

/* Returns a child that a signal killed and that the rank has not collected, or NULL. Programs send SIGTERM
 * themselves. */
static const struct ht_value *killed_child(const struct ht_value *thread)
{
    const struct ht_value *children = ht_get(thread, "children");

    for (size_t i = 0; i < ht_length(children); i++) {
        int64_t signal = ht_int(ht_at(children, i), "signal", 0);
        if (signal && signal != SIGTERM && signal != SIGPIPE)
            return ht_at(children, i);
    }
    return NULL;
}

static struct ht_finding *find_logged(struct ht_case *c, const struct ht_event *fault)
{
    const struct ht_frame *place = ht_place_of(c->job, fault->record);
    struct ht_finding *finding =
        ht_find(c, HT_LIKELY, "a child of %s got %s%s%s", ht_process_text(fault->process),
                ht_string(fault->record, "signal"), place ? " in " : "", place ? ht_frame_text(place) : "");

    ht_locate(finding, fault->process->rank, fault->record);
    ht_evidence(finding, "Process %d crashed in:", fault->process->pid);
    ht_evidence_trace(finding, ht_trace_of(c->job, fault->record));
    ht_advise(finding, "fix the crash%s, and have the rank notice when a child dies.",
              ht_at_user_frame(c->job, fault->record));
    return finding;
}

static struct ht_finding *find_killed(struct ht_case *c, const struct ht_proc *parent,
                                      const struct ht_value *child)
{
    int pid = (int)ht_int(child, "pid", 0);
    struct ht_finding *finding =
        ht_find(c, HT_LIKELY, "a child of %s was killed by %s", ht_process_text(parent),
                ht_signal_text((int)ht_int(child, "signal", 0)));

    ht_evidence(finding, "That was process %d (%s), which the rank has not collected.", pid,
                ht_string(child, "name"));
    ht_advise(finding, "find what killed process %d on %s, and have the rank notice when a child dies.", pid,
              parent->host->name);
    return finding;
}

static const struct ht_event *crash_under(const struct ht_case *c, const struct ht_snapshot *snapshot)
{
    const struct ht_proc *parent = snapshot->event->process;

    for (size_t i = 0; i < c->episode->faults.count; i++) {
        const struct ht_event *fault = c->episode->faults.items[i];
        if (fault->process->rank == parent->rank && fault->process != parent &&
            fault->process->host == parent->host && ht_get(fault->record, "signal") &&
            fault->mono <= snapshot->event->mono && !ht_fault_is_late(fault))
            return fault;
    }
    return NULL;
}

/* Returns NULL if nothing shows that the rank waits for a dead child. */
static struct ht_finding *examine(struct ht_case *c, int rank)
{
    const struct ht_vertex *vertex = &ht_graph_of(c)->vertices.items[rank];
    struct ht_sleeper sleeper = {c->episode->ranks[rank].snapshot, vertex->thread};
    if (!sleeper.snapshot)
        return NULL;

    const struct ht_event *crash = crash_under(c, sleeper.snapshot);
    const struct ht_value *killed = killed_child(sleeper.thread);
    bool got_over = !crash || sleeper.snapshot->event->mono - crash->mono > vertex->seconds + 1;

    if ((!crash && !killed) || !may_wait_for_child(sleeper, got_over))
        return NULL;

    struct ht_finding *finding =
        crash ? find_logged(c, crash) : find_killed(c, sleeper.snapshot->event->process, killed);
    ht_blame(finding, rank);
    ht_evidence(finding, "Rank %d is still %s, in %s.", rank, ht_activity_of(c, sleeper).doing,
                ht_where(c->job, sleeper.thread));
    ht_evidence_waiters(c, finding);
    return finding;
}

/* Moves the newest finding in front of the first straggler. */
static void put_before_straggler(struct ht_case *c)
{
    const struct ht_finding *straggler = ht_found(c, "straggler");
    struct ht_finding **at = &c->findings.items[c->findings.count - 1], *newest = *at;

    for (bool passed = !straggler; !passed; at--) {
        at[0] = at[-1];
        passed = at[0] == straggler;
    }
    *at = newest;
}

const struct ht_finding *ht_find_dead_child(struct ht_case *c)
{
    const struct ht_finding *finding = NULL;

    for (int rank = 0; !finding && ht_waits_matter(c) && rank < c->job->size; rank++)
        if (ht_graph_of(c)->vertices.items[rank].kind == HT_RANK_OUTSIDE)
            finding = examine(c, rank);
    if (finding)
        put_before_straggler(c);
    return finding;
}
