#include "tools/hangtrap/rules/unexplained.h"

#include "tools/hangtrap/model/phrase.h"
#include "tools/hangtrap/symbols/trace.h"

#include <inttypes.h>

#define LONG_WAIT 1.0 /* seconds; a job that is dumped is always in some shorter wait */

/* A launcher signals the other ranks after one has failed, and they may then exit with any status. */
static const struct ht_proc *first_to_fail(const struct ht_job *job)
{
    const struct ht_proc *first = NULL;

    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_proc *process = job->ranks[rank];
        if (process && process->exit && !ht_exited_well(process) && !process->signal &&
            (!first || ht_seconds_between(process->exit, first->exit) > 0))
            first = process;
    }
    return first;
}

static const char *failure_text(const struct ht_job *job, const struct ht_proc *process)
{
    const struct ht_value *exit = process->exit->record;
    const struct ht_event *exception = ht_last_event(process, "python_exception");

    if (!ht_get(exit, "code"))
        return ht_sprintf("%s was ended by %s", ht_process_text(process), ht_string(exit, "signal"));
    return ht_sprintf("%s was the first to exit with an error, status %" PRId64 "%s; see its output",
                      ht_process_text(process), ht_int(exit, "code", 0),
                      exception ? ht_sprintf(", after %s in %s", ht_string(exception->record, "class"),
                                             ht_where(job, exception->record))
                                : "");
}

static const char *longest_wait_text(const struct ht_job *job, const struct ht_episode *episode)
{
    const struct ht_view *longest = NULL;
    double seconds = LONG_WAIT;

    for (const struct ht_view *view = episode->ranks; view < episode->ranks + job->size; view++) {
        if (view->thread && !ht_exited_well(view->process) &&
            ht_number(view->thread->call, "seconds", 0) >= seconds) {
            seconds = ht_number(view->thread->call, "seconds", 0);
            longest = view;
        }
    }
    return longest ? ht_sprintf("%s had waited in %s%s for %s, which may only be slow",
                                ht_process_text(longest->process), ht_string(longest->thread->call, "name"),
                                ht_at_user_frame(job, longest->thread->record), ht_duration(seconds))
                   : NULL;
}

/* A loop that never ends and a long computation look alike. */
static const char *quiet_text(const struct ht_job *job, const struct ht_episode *episode)
{
    double least = 0;

    for (const struct ht_view *view = episode->ranks; view < episode->ranks + job->size; view++) {
        if (!view->snapshot || view->process->exit)
            continue;
        double quiet = ht_number(view->snapshot->event->record, "quiet", 0);
        if (quiet < LONG_WAIT)
            return NULL;
        least = least > 0 && least < quiet ? least : quiet;
    }
    return least > 0 ? ht_sprintf("no rank had completed a watched call for %s, so only the stacks can tell "
                                  "whether the job is stuck",
                                  ht_duration(least))
                     : NULL;
}

static bool all_exited_well(const struct ht_job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        if (job->ranks[rank] && !ht_exited_well(job->ranks[rank]))
            return false;
    return true;
}

const char *ht_unexplained(const struct ht_job *job, const struct ht_episode *last)
{
    const struct ht_proc *failed = first_to_fail(job);
    const char *wait = longest_wait_text(job, last);

    if (failed)
        return failure_text(job, failed);
    if (last->kind == HT_EPISODE_SIGNAL && !all_exited_well(job))
        return ht_sprintf("the job got %s%s%s", ht_string(last->cause->record, "signal"), wait ? "; " : "",
                          wait ? wait : "");
    if (last->kind == HT_EPISODE_DUMP)
        return wait ? wait : quiet_text(job, last);
    if (job->launcher_failed)
        return "the launcher failed, and no rank logged why; see its output";
    return last->failed ? "the job failed; see its output" : NULL;
}
