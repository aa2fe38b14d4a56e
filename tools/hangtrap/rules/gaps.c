/* Logs that are not there: what is not known is said, and is not taken for a rank's fault. */
#include "common/logformat.h"
#include "tools/hangtrap/model/totals.h"
#include "tools/hangtrap/rules/rule.h"

#include <string.h>

#define FILES_NAMED 3

/* A process that is first heard of when it crashes sends no heartbeat. */
static bool should_have_state(const struct ht_host *host)
{
    const char *heartbeat = ht_host_setting(host, "HANGTRAP_HEARTBEAT");

    for (size_t i = 0; *heartbeat && strcmp(heartbeat, "off") != 0 && i < host->processes.count; i++) {
        const struct ht_proc *process = host->processes.items[i];
        if (process->start && !ht_flag(process->start->record, "late") &&
            (process->exit || process->snapshots.count))
            return true;
    }
    return false;
}

void ht_note_gaps(struct ht_case *c)
{
    struct ht_strings events = {0}, states = {0};
    struct ht_ranks unlogged = {0};

    for (size_t h = 0; h < c->job->hosts.count; h++) {
        const struct ht_host *host = c->job->hosts.items[h];
        if (ht_lacks_events(host))
            HT_PUSH(events, ht_sprintf("%s" HT_EVENTS_SUFFIX, host->name));
        else if (!host->state && should_have_state(host))
            HT_PUSH(states, ht_sprintf("%s" HT_STATE_SUFFIX, host->name));
    }
    for (int rank = 0; rank < c->job->size; rank++)
        if (!c->job->ranks[rank])
            ht_ranks_add(&unlogged, rank);

    if (events.count)
        ht_remark(c, "Log files are missing, with any stalls, faults and stacks in them: %s.",
                  ht_join(&events, FILES_NAMED));
    if (states.count)
        ht_remark(c, "State files are missing, with their last heartbeats: %s.",
                  ht_join(&states, FILES_NAMED));
    if (unlogged.count)
        ht_remark(c, "Nothing was heard from %s. If the logs were copied, some hosts' files are missing.",
                  ht_ranks_text(&unlogged));
}

void ht_note_spawns(struct ht_case *c)
{
    if (c->job->whole || !c->findings.count)
        return;
    struct ht_totals totals = ht_add_up(c->job);
    for (size_t i = 0; i < totals.calls.count; i++)
        if (ht_starts_with(totals.calls.items[i]->name, "MPI_Comm_spawn"))
            ht_remark(
                c, "The job called MPI_Comm_spawn, but no spawned process logged here. Check that they get "
                   "LD_PRELOAD: Open MPI 5 does not give them what -x names, and `hangtrap run` does.");
}
