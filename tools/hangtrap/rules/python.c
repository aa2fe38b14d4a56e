/* What a report says about Python beyond its frames: uncaught exceptions, and frames that are missing. */
#include "tools/hangtrap/symbols/python.h"

#include "tools/hangtrap/rules/rule.h"

#include <string.h>

/* Returns the exception that ended a process's script, or NULL. Test runners and shells keep one that they
 * caught in the same variable, but its traceback starts further in. */
static const struct ht_event *uncaught_in(const struct ht_job *job, const struct ht_proc *process)
{
    const struct ht_event *event = ht_last_event(process, "python_exception");
    const struct ht_trace *trace = event ? ht_trace_of(job, event->record) : NULL;

    if (!trace || !trace->count || ht_exited_well(process))
        return NULL;
    bool cut = ht_flag(ht_definition(job, "python", ht_hex(event->record, "python")), "cut");
    return cut || ht_starts_script(&trace->items[trace->count - 1]) ? event : NULL;
}

static const char *script_of(const struct ht_trace *trace)
{
    for (size_t i = trace->count; i > 0; i--)
        if (trace->items[i - 1].user && ht_starts_script(&trace->items[i - 1]))
            return ht_base_name(trace->items[i - 1].file);
    return "SCRIPT";
}

static const struct ht_trace *leading_trace(const struct ht_case *c, int rank)
{
    const struct ht_thread *thread = c->episode->ranks[rank].thread;
    return ht_trace_of(c->job, thread ? thread->record : NULL);
}

static bool is_finalizing(const struct ht_case *c, int rank)
{
    const struct ht_thread *thread = c->episode->ranks[rank].thread;
    return thread && ht_is(thread->call, "name", "MPI_Finalize");
}

/* Puts the exception before all else that a finding says, since the rest follows from it. */
static void explain(struct ht_case *c, struct ht_finding *finding, const struct ht_event *exception)
{
    const struct ht_trace *trace = ht_trace_of(c->job, exception->record);
    const char *class = ht_string(exception->record, "class");
    struct ht_strings later = finding->evidence;
    int rank = exception->process->rank;

    /* Under `python -m mpi4py` the abort comes from an exit handler, whose stack says nothing. */
    if (ht_last_event(exception->process, "mpi_abort") && !ht_user_frame(leading_trace(c, rank))) {
        finding->summary = ht_sprintf("%s called MPI_Abort after an uncaught %s",
                                      ht_process_text(exception->process), class);
        later.count = 0;
    }
    finding->evidence = finding->advice = (struct ht_strings){0};
    ht_evidence(finding, "Rank %d %s an uncaught exception, %s, raised in:", rank,
                is_finalizing(c, rank) ? "reached MPI_Finalize through" : "left its script through", class);
    ht_evidence_trace(finding, trace);
    ht_locate(finding, rank, exception->record);
    for (size_t i = 0; i < later.count; i++)
        if (!ht_starts_with(later.items[i], ht_sprintf("Rank %d is in MPI_Finalize", rank)))
            HT_PUSH(finding->evidence, later.items[i]);
    ht_advise(finding, "fix the %s in %s; its message is in rank %d's output.", class,
              ht_where(c->job, exception->record), rank);
    if (is_finalizing(c, rank))
        ht_advise(finding,
                  "Under `python -m mpi4py %s`, such an exception aborts the job instead of hanging it.",
                  script_of(trace));
}

static const struct ht_event *earlier(const struct ht_event *one, const struct ht_event *other)
{
    return !one || (other && ht_seconds_between(one, other) < 0) ? other : one;
}

/* Returns the first of the culprits' exceptions. A program that embeds Python goes on after one. */
static const struct ht_event *behind(const struct ht_case *c, const struct ht_finding *finding)
{
    const struct ht_event *first = NULL;

    for (size_t i = 0; i < finding->ranks.count && finding->rule->tier == HT_TIER_WHO && !finding->survived;
         i++)
        first = earlier(first, uncaught_in(c->job, c->job->ranks[finding->ranks.items[i]]));
    const struct ht_event *fault = c->episode->faults.count ? c->episode->faults.items[0] : NULL;
    if (first && fault && finding->located_by == fault->record && ht_seconds_between(fault, first) > 0 &&
        fault->process != first->process)
        return NULL; /* it came of a child's crash */
    const struct ht_frame *user = first ? ht_user_frame(leading_trace(c, first->process->rank)) : NULL;
    return user && !user->python ? NULL : first;
}

/* sys.exit leaves no traceback, and nor does an exception if the rank ignores SIGINT. */
static void explain_exit(struct ht_case *c, struct ht_finding *finding)
{
    int rank = finding->ranks.items[0];
    const struct ht_trace *trace = leading_trace(c, rank);

    if (is_finalizing(c, rank) && !ht_user_frame(trace) && ht_trace_has_function(trace, "Py_"))
        ht_advise(finding,
                  "Rank %d's script has ended. If that was by an error, `python -m mpi4py` would abort "
                  "the job instead of hanging it.",
                  rank);
}

void ht_note_exceptions(struct ht_case *c)
{
    const struct ht_event *first = NULL;
    struct ht_ranks ranks = {0};
    bool told = false;

    for (int rank = 0; rank < c->job->size && ht_events_of(c->job, "python_exception")->count; rank++) {
        const struct ht_event *exception = uncaught_in(c->job, c->job->ranks[rank]);
        if (exception)
            ht_ranks_add(&ranks, rank);
        first = earlier(first, exception);
    }
    for (size_t i = 0; i < c->findings.count; i++) {
        struct ht_finding *finding = c->findings.items[i];
        const struct ht_event *exception = first ? behind(c, finding) : NULL;
        if (exception)
            explain(c, finding, exception);
        else if (finding->ranks.count && strcmp(finding->rule->id, "early-finalize") == 0)
            explain_exit(c, finding);
        told |= exception == first;
    }
    if (first && !told)
        ht_remark(c, "%s had an uncaught Python exception%s: %s in %s.",
                  ht_capital(ht_ranks_on_hosts(c->job, &ranks)),
                  ranks.count > 1 ? ht_sprintf(", rank %d first", first->process->rank) : "",
                  ht_string(first->record, "class"), ht_where(c->job, first->record));
}

/* Returns why a thread that runs Python has no Python frames, or NULL. */
static const char *why_unread(const struct ht_job *job, const struct ht_value *record)
{
    if (ht_is(record, "python_unread", "version"))
        return "hangtrap reads only releases of CPython 3.8 to 3.14";
    if (ht_is(record, "python_unread", "free-threaded"))
        return "hangtrap does not read free-threaded builds";
    if (ht_get(record, "python_unread"))
        return "they changed while they were read, or this build lays them out differently";
    if (ht_get(record, "python"))
        return NULL;

    const struct ht_trace *trace = ht_trace_of(job, record);
    if (ht_trace_has_module(trace, "libpypy"))
        return "hangtrap does not read PyPy";
    return ht_trace_has_function(trace, "_PyEval_EvalFrame") ? "they could not be read" : NULL;
}

void ht_note_python(struct ht_case *c)
{
    struct ht_ranks ranks = {0};
    const char *reason = NULL;

    for (size_t s = 0; s < c->episode->snapshots.count; s++) {
        const struct ht_snapshot *snapshot = c->episode->snapshots.items[s];
        for (size_t i = 0; i < snapshot->threads.count; i++) {
            const char *why = why_unread(c->job, snapshot->threads.items[i].record);
            if (why)
                HT_PUSH(ranks, snapshot->event->process->rank);
            reason = reason ? reason : why;
        }
    }
    const struct ht_event *cause = c->episode->cause;
    if (!reason && cause && cause->process && (reason = why_unread(c->job, cause->record)))
        HT_PUSH(ranks, cause->process->rank);
    ht_ranks_settle(&ranks);
    if (reason)
        ht_remark(c,
                  "Python lines are missing from stacks of %s: %s. While a rank runs, py-spy may show them.",
                  ht_ranks_text(&ranks), reason);
}
