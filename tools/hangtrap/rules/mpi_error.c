/* mpi-error: MPI ended the job for an error in a call, or returned one that the job then did not get over. */
#include "tools/hangtrap/rules/mpi_error.h"

#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/rules/truncation.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/translators.h"

#include <string.h>

#define SOON 2.0 /* seconds from a returned error to a failure that probably comes of it */

static const struct error_class {
    int open_mpi, mpich;
    const char *name, *meaning;
    const char *argument; /* or NULL */
    const char *keys[2];  /* of its values in `given` */
} classes[] = {
    {1, 1, "MPI_ERR_BUFFER", "an invalid buffer", "buffer and the count", {NULL}},
    {2, 2, "MPI_ERR_COUNT", "an invalid count", "count", {"count"}},
    {3, 3, "MPI_ERR_TYPE", "an invalid or uncommitted datatype", "datatype", {NULL}},
    {4, 4, "MPI_ERR_TAG", "an invalid tag", "tag", {"tag", "recv_tag"}},
    {5, 5, "MPI_ERR_COMM", "an invalid communicator", "communicator", {NULL}},
    {6, 6, "MPI_ERR_RANK", "an invalid rank", "rank", {"rank", "source"}},
    {7, 19, "MPI_ERR_REQUEST", "an invalid request", "request", {NULL}},
    {8, 7, "MPI_ERR_ROOT", "an invalid root", "root", {"root"}},
    {9, 8, "MPI_ERR_GROUP", "an invalid group", "group", {NULL}},
    {10, 9, "MPI_ERR_OP", "an invalid operation", "operation and the datatype", {NULL}},
    {11, 10, "MPI_ERR_TOPOLOGY", "an invalid topology", "communicator's topology", {NULL}},
    {12, 11, "MPI_ERR_DIMS", "invalid dimensions", "dimensions", {NULL}},
    {13, 12, "MPI_ERR_ARG", "an invalid argument", "arguments", {NULL}},
    {15, 14, "MPI_ERR_TRUNCATE", "a message that is longer than the receive allows", NULL, {NULL}},
    {16, 15, "MPI_ERR_OTHER", NULL, NULL, {NULL}},
    {17, 16, "MPI_ERR_INTERN", "an internal error", NULL, {NULL}},
    {18, 17, "MPI_ERR_IN_STATUS", "an error in one of its requests", NULL, {NULL}},
    {39, 34, "MPI_ERR_NO_MEM", "lack of memory", NULL, {NULL}},
    {42, 37, "MPI_ERR_NO_SUCH_FILE", "a file that does not exist", "file name", {NULL}},
    {47, 50, "MPI_ERR_RMA_SYNC", "a one-sided call outside its epoch", "window's synchronization", {NULL}},
    {52, 44, "MPI_ERR_UNSUPPORTED_OPERATION", "a call that this MPI does not support", NULL, {NULL}},
    {53, 45, "MPI_ERR_WIN", "an invalid window", "window", {NULL}},
};

static const struct error_class *class_of(const struct ht_event *error)
{
    static const struct error_class unknown;
    const struct ht_event *init = ht_last_event(error->process, "mpi_init");
    int64_t number = ht_get(error->record, "stage") ? 0 : ht_int(error->record, "class", 0);

    for (size_t i = 0; init && i < HT_COUNT(classes); i++)
        if (number == (ht_is(init->record, "flavour", "mpich") ? classes[i].mpich : classes[i].open_mpi))
            return &classes[i];
    return &unknown;
}

bool ht_is_bad_argument(const struct ht_event *error)
{
    return class_of(error)->argument || ht_get(error->record, "stage");
}

/* Collectives that do not fit take each other's messages, which an MPI may report as almost any error. */
bool ht_is_effect_of_mismatch(const struct ht_finding *finding, uint64_t group, uint32_t number)
{
    const struct ht_event error = {.record = finding->located_by,
                                   .process = finding->job->ranks[finding->located_rank]};
    const struct ht_value *arguments = ht_get(ht_call_of(error.record), "args");

    return ht_hex(arguments, "comm") == group && ht_int(arguments, "number", -1) >= number &&
           !ht_is_bad_argument(&error);
}

/* A call that hangtrap does not watch has its name in MPICH's message, or in the stack. */
const char *ht_mpi_error_call(const struct ht_job *job, const struct ht_event *error)
{
    const char *name = ht_string(ht_call_of(error->record), "name"),
               *message = ht_string(error->record, "message");
    const struct ht_trace *trace = ht_trace_of(job, error->record);

    for (const char *const *prefix = (const char *const[]){" in internal_", " in PMPI_", " in MPI_", NULL};
         !*name && *prefix; prefix++) {
        const char *found = strstr(message, *prefix);
        if (found)
            name =
                ht_sprintf("MPI_%.*s", (int)strcspn(found + strlen(*prefix), ":"), found + strlen(*prefix));
    }
    for (size_t i = trace->count; !*name && i > 0; i--) {
        const char *function = trace->items[i - 1].function;
        if (function && ht_starts_with(function + (*function == 'P'), "MPI_"))
            name = function + (*function == 'P');
    }
    return *name ? name : "an MPI call";
}

/* Returns "before MPI_Init" or "after MPI_Finalize", or NULL. Those two may themselves be what fails. */
static const char *stage_of(const struct ht_event *error)
{
    enum ht_stage stage = ht_stage_of(ht_call_of(error->record));

    if (ht_is(error->record, "stage", "before") && stage != HT_INITIALIZES)
        return "before MPI_Init";
    return ht_is(error->record, "stage", "after") && stage != HT_FINALIZES ? "after MPI_Finalize" : NULL;
}

static void add_given(struct ht_finding *finding, const struct ht_event *error)
{
    const struct ht_value *given = ht_get(error->record, "given");
    int64_t peers = ht_int(error->record, "peers", 0);

    if (ht_length(given))
        ht_evidence(finding, "The call was given %s%s.", ht_show(given),
                    peers ? ht_sprintf(", on a communicator of %s", ht_plural((size_t)peers, "rank")) : "");
}

/* The last line of MPICH's message is the most exact. */
static void add_message(struct ht_finding *finding, const struct ht_event *error)
{
    const char *message = ht_string(error->record, "message");
    size_t end = strlen(message);

    while (end && message[end - 1] == '\n')
        end--;
    const char *line = memrchr(message, '\n', end), *colon = line ? strstr(line, ": ") : NULL;
    const char *start = colon && colon + 2 < message + end ? colon + 2 : message;
    if (end)
        ht_evidence(finding, "MPI says: %.*s", (int)strcspn(start, "\n"), start + strspn(start, " "));
}

static void advise(struct ht_case *c, struct ht_finding *finding, const struct ht_event *error)
{
    const struct error_class *class = class_of(error);
    const char *at = ht_at_user_frame(c->job, error->record), *call = ht_mpi_error_call(c->job, error);
    const struct ht_value *given = ht_get(error->record, "given");
    struct ht_strings values = {0};

    for (size_t i = 0; i < HT_COUNT(class->keys); i++)
        if (class->keys[i] && ht_get(given, class->keys[i]))
            HT_PUSH(values, ht_show(ht_get(given, class->keys[i])));
    if (stage_of(error))
        ht_advise(finding,
                  ht_is(error->record, "stage", "before")
                      ? "call MPI_Init before %s%s; constructors of global objects run before main."
                      : "call %s%s before MPI_Finalize, or ask MPI_Finalized first; exit handlers and "
                        "destructors of global objects run after it.",
                  call, at);
    else if (class->argument)
        ht_advise(finding, "check the %s%s of %s%s.", class->argument,
                  values.count ? ht_sprintf(" (%s)", ht_join(&values, 2)) : "", call, at);
    else if (class->name && strcmp(class->name, "MPI_ERR_TRUNCATE") == 0)
        ht_advise(finding, "make the count and datatype that %s%s receives agree with the sender's.", call,
                  at);
    else
        ht_advise(finding, "read MPI's message in rank %d's output, about %s%s.", error->process->rank, call,
                  at);
}

static struct ht_finding *report(struct ht_case *c, const struct ht_event *error,
                                 enum ht_confidence confidence)
{
    const struct error_class *class = class_of(error);
    const struct ht_frame *place = ht_user_frame_of(c->job, error->record);
    const char *call = ht_mpi_error_call(c->job, error), *who = ht_process_text(error->process);
    const char *where = place ? ht_sprintf(" in %s", ht_frame_text(place)) : "";
    const char *what = class->name ? class->name : "an error";
    bool fatal = ht_is_fatal_mpi_error(error);
    struct ht_finding *finding = stage_of(error)
                                     ? ht_find(c, confidence, "%s called %s %s%s%s", who, call,
                                               stage_of(error), place ? "," : "", where)
                                     : ht_find(c, confidence, "%s got %s from %s%s", who, what, call, where);

    ht_blame(finding, error->process->rank);
    ht_locate(finding, error->process->rank, error->record);
    if (class->meaning)
        ht_evidence(finding, "%s means %s.", class->name, class->meaning);
    bool explained = !ht_is_bad_argument(error) && ht_explain_truncation(c, finding, error);
    if (!stage_of(error) && !explained)
        add_given(finding, error);
    add_message(finding, error);
    if (!explained)
        advise(c, finding, error);
    ht_evidence(finding,
                fatal ? "MPI ended the job for it, in:" : "The call returned the error to the program, in:");
    ht_evidence_trace(finding, ht_trace_of(c->job, error->record));
    return finding;
}

static void report_fatal(struct ht_case *c, const struct ht_event *first)
{
    struct ht_ranks alike = {0}, others = {0};
    bool one_host = true;

    for (size_t i = 1; i < c->episode->faults.count; i++) {
        const struct ht_event *fault = c->episode->faults.items[i];
        bool same = ht_hex(fault->record, "stack") == ht_hex(first->record, "stack");
        HT_PUSH(*(same ? &alike : &others), fault->process->rank);
        one_host &= fault->process->host == first->process->host;
    }
    ht_ranks_settle(&alike);
    ht_ranks_settle(&others);

    /* Proof: the process logged MPI's own way of ending it, and one clock orders the failures of its host. */
    struct ht_finding *finding = report(c, first, one_host ? HT_CERTAIN : HT_LIKELY);
    if (alike.count)
        ht_evidence(finding, "%s then failed at the same place.", ht_capital(ht_ranks_text(&alike)));
    if (others.count)
        ht_evidence(finding, "%s failed later, perhaps as a result.", ht_capital(ht_ranks_text(&others)));
}

/* Says whether some rank waits for what a call that failed would have done. */
static bool is_missed(struct ht_case *c, const struct ht_event *error)
{
    const struct ht_graph *graph = ht_graph_of(c);
    const char *name = ht_string(ht_call_of(error->record), "name");
    bool sends = strcasestr(name, "send"), receives = strcasestr(name, "recv");

    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_operations *waits = &graph->vertices.items[rank].operations;
        for (const struct ht_operation *wait = waits->items; wait < waits->items + waits->count; wait++) {
            bool with_it = wait->peer == error->process->rank || wait->peer == HT_ANY;
            if (ht_is_message(wait) ? with_it && (wait->kind == HT_OP_SEND ? receives : sends)
                                    : strcmp(wait->name, name) == 0)
                return true;
        }
    }
    return false;
}

/* Says whether little happened between a returned error and the failure: its rank has made few calls since,
 * or little time has passed. A stall must also be a wait for what failed. */
static bool leads_to_failure(struct ht_case *c, const struct ht_event *error)
{
    const struct ht_view *view = &c->episode->ranks[error->process->rank];
    const struct ht_value *recent = view->thread ? ht_get(view->thread->record, "recent") : NULL;
    const struct ht_event *end = c->episode->cause ? c->episode->cause : error->process->exit;

    if (c->episode->kind == HT_EPISODE_STALL && !is_missed(c, error))
        return false;
    for (size_t i = 0; i < ht_length(recent); i++)
        if (ht_is(ht_at(recent, i), "at", ht_string(ht_call_of(error->record), "at")))
            return true;
    if (!end || (!c->episode->cause && ht_exited_well(error->process)))
        return false;
    double waited = c->episode->kind == HT_EPISODE_STALL ? ht_number(end->record, "seconds", 0) : 0;
    return ht_seconds_between(error, end) - waited <= SOON;
}

/* Returns the first returned error that leads to the failure or, if `leading` is false, that does not. */
static const struct ht_event *first_returned(struct ht_case *c, bool leading)
{
    const struct ht_events *errors = ht_events_of(c->job, "mpi_error");
    const struct ht_event *first = NULL, *cause = c->episode->cause;

    for (size_t i = 0; c->episode->failed && i < errors->count; i++) {
        const struct ht_event *error = errors->items[i];
        if (ht_last_event(error->process, "python_exception"))
            continue; /* mpi4py has raised it, and the exception is what gets explained */
        bool in_time = !cause || ht_seconds_between(error, cause) >= 0;
        if (in_time && leads_to_failure(c, error) == leading &&
            (!first || ht_seconds_between(error, first) > 0))
            first = error;
    }
    return first;
}

void ht_rule_mpi_error(struct ht_case *c)
{
    const struct ht_event *returned = first_returned(c, true);
    const struct ht_event *fault = c->episode->faults.count ? c->episode->faults.items[0] : NULL;

    if (returned) {
        struct ht_finding *finding = report(c, returned, HT_LIKELY);
        ht_evidence(finding, "The job then %s.", c->episode->kind == HT_EPISODE_STALL ? "stalled" : "failed");
        ht_advise(finding, "Under MPI_ERRORS_RETURN, the result of every call must be checked.");
    }
    if (ht_is_fatal_mpi_error(fault) && fault == c->episode->cause)
        report_fatal(c, fault);
}

/* An error that the job worked on after may have been expected, and a fatal one after a stall is its effect.
 */
void ht_rule_other_mpi_error(struct ht_case *c)
{
    const struct ht_event *returned = first_returned(c, false);
    const struct ht_event *fault = c->episode->faults.count ? c->episode->faults.items[0] : NULL;

    if (ht_is_fatal_mpi_error(fault) && fault != c->episode->cause && !ht_fault_is_late(fault))
        report_fatal(c, fault);
    if (returned && !ht_found(c, "mpi-error")) {
        struct ht_finding *finding = report(c, returned, HT_POSSIBLE);
        ht_evidence(finding, "The rank worked on after it, so the program may have expected it.");
        finding->survived = true;
    }
}
