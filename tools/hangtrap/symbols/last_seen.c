#include "tools/hangtrap/symbols/last_seen.h"

#include "tools/hangtrap/symbols/trace.h"

#include <inttypes.h>

#define STATE_LAG 3.0

static const char *ending_of(const struct ht_proc *process)
{
    const struct ht_value *exit = process->exit ? process->exit->record : NULL;
    if (process->fault && !ht_flag(process->fault->record, "unfinished"))
        return ht_sprintf("ended by %s", ht_string(process->fault->record, "signal"));

    if (ht_get(exit, "signal"))
        return ht_sprintf("ended by %s", ht_show(ht_get(exit, "signal")));
    if (ht_int(exit, "code", 0))
        return ht_sprintf("exited with status %" PRId64, ht_int(exit, "code", 0));
    if (exit || ht_is(process->state, "status", "exited"))
        return "exited";
    return NULL;
}

/* A neighbour's word holds until a heartbeat well after it, since the state file is slower to notice a stop.
 */
static const struct ht_value *latest_state(const struct ht_proc *process)
{
    const struct ht_events *seen = &process->sightings;
    const struct ht_event *last = seen->count ? seen->items[seen->count - 1] : NULL;
    if (last && (!process->state || last->mono + STATE_LAG > ht_number(process->host->state, "mono", 0)))
        return ht_get(last->record, "process");
    return process->state;
}

struct ht_last_seen ht_last_seen(const struct ht_job *job, const struct ht_proc *process)
{
    const char *ending = process ? ending_of(process) : "no log";
    struct ht_last_seen seen = {.site = ht_intern_string(""), .seconds = -1};
    if (!process || ending) {
        seen.text = ht_intern_string(ending);
        return seen;
    }

    const struct ht_value *state = latest_state(process);
    const struct ht_frame *caller = ht_frame_of(job, state, "at");
    const char *call = ht_string(state, "call");
    const char *status = ht_is(state, "status", "running") ? "" : ht_string(state, "status");
    char text[256];
    if (*call)
        HT_FORMAT(text, "%s%s%s %s", status, *status ? ", " : "", ht_flag(state, "inside") ? "in" : "after",
                  call);
    else
        HT_FORMAT(text, "%s", *status ? status : "running");
    seen.text = ht_intern_string(text);
    seen.live = !ht_is(state, "status", "dead");
    seen.seconds = *call && seen.live ? ht_number(state, "seconds", 0) : -1;
    if (caller)
        seen.site = ht_intern_string(ht_frame_line(caller));
    return seen;
}
