#include "tools/hangtrap/rules/why.h"

#include "tools/hangtrap/waits/streams.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* Seconds from a failed call to the job's trouble. Within the first it is the cause, if the same process
 * ended; past the second the program probably tolerated it. */
#define PROMPT 10.0
#define TOLERATED 60.0

/* Launchers take about this long to end the other ranks, whose own failures until then still count. */
#define TEARDOWN 2.0

static struct ht_clue clue_of(const struct ht_job *job, const struct ht_proc *process,
                              const struct ht_value *record)
{
    return (struct ht_clue){.process = process, .record = record, .facts = ht_facts_of(job, process)};
}

/* A ceiling of HT_CERTAIN proves nothing: it leaves the confidence to the rule, for a clue that is itself the
 * job's trouble, or that the same process did not outlive. */
static void add_clue(struct ht_clues *clues, const struct ht_clue *clue, enum ht_confidence ceiling,
                     double outlived)
{
    if (!clues->ranks.count || ceiling > clues->ceiling) {
        clues->best = *clue;
        clues->ceiling = ceiling;
        clues->outlived = outlived;
    }
    if (!clues->ranks.count || clue->process->rank < clues->first.process->rank)
        clues->first = *clue;
    HT_PUSH(clues->ranks, clue->process->rank);
}

static struct ht_clues settled(struct ht_clues *clues)
{
    ht_ranks_settle(&clues->ranks);
    return *clues;
}

struct ht_clues ht_fault_clues(const struct ht_case *c, ht_clue_test *test)
{
    struct ht_clues clues = {0};

    for (size_t i = 0; i < c->episode->faults.count; i++) {
        const struct ht_event *fault = c->episode->faults.items[i];
        struct ht_clue clue = clue_of(c->job, fault->process, fault->record);
        clue.event = fault;
        if (test(c->job, &clue))
            add_clue(&clues, &clue, HT_CERTAIN, 0);
    }
    return settled(&clues);
}

struct ht_clues ht_stall_clues(struct ht_case *c, ht_clue_test *test)
{
    struct ht_clues clues = {0};

    for (int rank = 0; c->episode->stalls.count && rank < c->job->size; rank++) {
        const struct ht_view *view = &c->episode->ranks[rank];
        for (size_t i = 0; view->snapshot && i < view->snapshot->threads.count; i++) {
            const struct ht_thread *thread = &view->snapshot->threads.items[i];
            if (!thread->stalled || thread->queued)
                continue;
            struct ht_clue clue = clue_of(c->job, view->snapshot->event->process, thread->record);
            clue.snapshot = view->snapshot;
            if (test(c->job, &clue) && !(ht_is(thread->call, "class", "sync") &&
                                         ht_gpu_waits_for_ranks(&ht_graph_of(c)->vertices.items[rank])))
                add_clue(&clues, &clue, HT_CERTAIN, 0);
        }
    }
    return settled(&clues);
}

/* Returns the event with which a process ended badly, or NULL. */
static const struct ht_event *bad_end(const struct ht_proc *process)
{
    const struct ht_event *abort = ht_last_event(process, "mpi_abort");

    if (process->fault || abort)
        return process->fault ? process->fault : abort;
    return process->exit && ht_int(process->exit->record, "code", 0) != 0 && !process->action ? process->exit
                                                                                              : NULL;
}

/* Returns the seconds from an event to the start of the job's trouble, or 0 if clocks cannot tell. */
static double lead_time(const struct ht_episode *episode, const struct ht_event *event)
{
    const struct ht_event *trouble = episode->kind == HT_EPISODE_DUMP ? NULL : episode->cause;

    if (trouble && trouble->process->host != event->process->host) {
        int rank = event->process->rank;
        trouble = bad_end(event->process) ? bad_end(event->process) : episode->ranks[rank].stall;
    } else if (!trouble) {
        trouble = event->process->exit;
    }
    if (!trouble)
        return 0;
    double lead = ht_seconds_between(event, trouble);
    double stalled = strcmp(trouble->type, "stall") == 0 ? ht_number(trouble->record, "seconds", 0) : 0;
    return lead > stalled ? lead - stalled : lead > 0 ? 0 : lead;
}

struct ht_clues ht_failure_clues(const struct ht_case *c, const char *type, ht_clue_test *test)
{
    const struct ht_events *failures = ht_events_of(c->job, type);
    struct ht_clues clues = {0};

    for (size_t i = 0; i < failures->count; i++) {
        const struct ht_event *failure = failures->items[i], *end = bad_end(failure->process);
        struct ht_clue clue = clue_of(c->job, failure->process, failure->record);

        clue.event = failure;
        if (failure->process->rank < 0 || failure->process->rank >= c->job->size || !test(c->job, &clue))
            continue;
        double lead = lead_time(c->episode, failure);
        if (ht_flag(failure->record, "recovered"))
            add_clue(&clues, &clue, HT_CERTAIN, 0);
        else if (!c->episode->failed || lead < -TEARDOWN)
            continue;
        else if (lead > TOLERATED)
            add_clue(&clues, &clue, HT_POSSIBLE, lead);
        else
            add_clue(&clues, &clue, end && ht_seconds_between(failure, end) < PROMPT ? HT_CERTAIN : HT_LIKELY,
                     0);
    }
    return settled(&clues);
}

struct ht_clues ht_fact_clues(const struct ht_case *c, ht_clue_test *test)
{
    struct ht_clues clues = {0};

    for (int rank = 0; rank < c->job->size; rank++) {
        struct ht_clue clue = clue_of(c->job, c->job->ranks[rank], NULL);
        if (clue.facts && test(c->job, &clue))
            add_clue(&clues, &clue, HT_LIKELY, 0);
    }
    return settled(&clues);
}

struct ht_finding *ht_explain(struct ht_case *c, const struct ht_clues *clues, enum ht_confidence confidence,
                              const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct ht_finding *finding =
        ht_find(c, confidence < clues->ceiling ? confidence : clues->ceiling, "%s: %s",
                ht_ranks_on_hosts(c->job, &clues->ranks), ht_vsprintf(format, arguments));
    va_end(arguments);
    finding->ranks = clues->ranks;
    const struct ht_clue *own =
        clues->best.process->rank == clues->ranks.items[0] ? &clues->best : &clues->first;
    if (own->process)
        ht_locate(finding, own->process->rank, own->record);
    if (clues->outlived > 0) {
        finding->survived = true;
        ht_evidence(finding, "The job went on for %s afterwards, so it may have tolerated this.",
                    ht_duration(clues->outlived));
    }
    return finding;
}

void ht_evidence_failure(struct ht_finding *finding, const struct ht_job *job, const struct ht_clue *failure)
{
    const struct ht_value *arguments = ht_failed_arguments(failure);
    const char *within = ht_string(failure->record, "within");

    ht_evidence(finding, "Rank %d: %s%s%s failed with %s, called from %s.", failure->process->rank,
                ht_failed_call(failure),
                ht_get(arguments, "length") ? ht_sprintf(" of %s", ht_range_text(arguments)) : "",
                within[0] && within != ht_failed_call(failure) ? ht_sprintf(", inside %s,", within) : "",
                ht_string(failure->record, "error"), ht_where(job, failure->record));
}

void ht_evidence_stall(struct ht_finding *finding, const struct ht_job *job, const struct ht_clue *thread,
                       const struct ht_value *call)
{
    double seconds = ht_number(call, "seconds", 0);

    ht_evidence(finding, "Rank %d has been %s %s%s, called from %s.", thread->process->rank,
                ht_flag(thread->record, "polling") ? "polling" : "in", ht_string(call, "name"),
                seconds > 0 ? ht_sprintf(" for %s", ht_duration(seconds)) : "",
                ht_where(job, thread->record));
}

bool ht_cuda_failed(const struct ht_clue *failure, int code)
{
    return ht_is(failure->record, "api", "cuda") && ht_int(failure->record, "code", 0) == code;
}

bool ht_verbs_failed(const struct ht_clue *failure, const char *error)
{
    return ht_is(failure->record, "api", "verbs") && ht_is(failure->record, "error", error);
}

const char *ht_failed_call(const struct ht_clue *failure)
{
    return ht_string(ht_get(failure->record, "call"), "name");
}

const struct ht_value *ht_failed_arguments(const struct ht_clue *failure)
{
    return ht_get(ht_get(failure->record, "call"), "args");
}

const struct ht_value *ht_ledger_entry(const struct ht_value *record, const char *kind)
{
    return ht_item_with(ht_get(record, "ledger"), "kind", kind);
}

const char *ht_range_text(const struct ht_value *range)
{
    const char *size = ht_bytes((uint64_t)ht_int(range, "length", 0));
    return ht_get(range, "address") ? ht_sprintf("%s at %#" PRIx64, size, ht_hex(range, "address")) : size;
}

const char *ht_ledger_text(const struct ht_job *job, const struct ht_value *entry)
{
    return ht_sprintf("%s, from %s in %s", ht_range_text(entry), ht_string(entry, "call"),
                      ht_frame_text(ht_frame_of(job, entry, "at")));
}

const char *ht_gpu_text(const struct ht_value *arguments)
{
    const char *gpu = ht_show(ht_get(arguments, "gpu")), *bus = ht_string(arguments, "bus");
    const char *current = ht_show(ht_get(arguments, "current_gpu"));

    if (!gpu[0])
        return current[0] ? ht_sprintf("a GPU (its current one is %s)", current) : "a GPU";
    return bus[0] ? ht_sprintf("GPU %s (%s)", gpu, bus) : ht_sprintf("GPU %s", gpu);
}

const struct ht_value *ht_open_call(const struct ht_value *thread, const char *class)
{
    const struct ht_value *calls = ht_get(thread, "calls");

    for (size_t i = ht_length(calls); i-- > 0;)
        if (ht_is(ht_at(calls, i), "class", class))
            return ht_at(calls, i);
    return NULL;
}

const char *ht_shell_word(const char *text)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+.,:/=@";
    size_t size = 4 * strlen(text) + 3;
    struct ht_text word = ht_text_in(HT_NEW(char, size), size);

    if (text[0] && !text[strspn(text, plain)])
        return text;
    ht_text_add(&word, "'");
    for (; *text; text++)
        ht_text_bytes(&word, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    ht_text_add(&word, "'");
    return word.data;
}
