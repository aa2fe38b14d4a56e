/* handle-leak and thread-level: misuse that MPI does not check. Either may be harmless, so it comes first
 * only if the failure bears its marks. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/rules/mpi_error.h"
#include "tools/hangtrap/waits/ranks.h"

#include <inttypes.h>
#include <string.h>

#define MANY 1000
#define MANY_REQUESTS 8000 /* a healthy program may have thousands under way */

static bool is_newer(const struct ht_event *one, const struct ht_event *other)
{
    return one->process == other->process && one->mono > other->mono &&
           ht_int(one->record, "site", 0) == ht_int(other->record, "site", 0);
}

/* Returns the record with the stack of a process's worst site, and its count, or NULL. */
static const struct ht_event *leak_of(const struct ht_proc *process, int64_t *most)
{
    struct ht_events records = {0};
    const struct ht_event *worst = NULL;

    *most = 0;
    if (!ht_last_event(process, "mpi_handles"))
        return NULL;
    for (size_t i = 0; i < process->events.count; i++)
        if (strcmp(process->events.items[i]->type, "mpi_handles") == 0)
            HT_PUSH(records, process->events.items[i]);
    for (size_t i = 0; i < records.count; i++) {
        const struct ht_event *record = records.items[i], *last = record;
        for (size_t k = i + 1; k < records.count; k++)
            last = is_newer(records.items[k], last) ? records.items[k] : last;
        int64_t live = ht_int(last->record, "live", 0);
        if (ht_get(record->record, "stack") && live > *most &&
            live >= (ht_is(record->record, "kind", "request") ? MANY_REQUESTS : MANY)) {
            worst = record;
            *most = live;
        }
    }
    return worst;
}

/* Says whether the rank ran out of something, or failed or stalled in the call that leaks. */
static bool comes_of_leak(const struct ht_case *c, const struct ht_event *leak)
{
    const struct ht_proc *process = leak->process;
    const struct ht_event *error = ht_last_event(process, "mpi_abort");
    const struct ht_thread *thread = c->episode->ranks[process->rank].thread;

    if (!ht_is_fatal_mpi_error(error))
        error = ht_last_event(process, "mpi_error");
    if (error && error->mono > leak->mono && !ht_is_bad_argument(error) &&
        (!ht_get(ht_get(ht_call_of(error->record), "args"), "from") ||
         ht_is(leak->record, "kind", "request")))
        return true;
    if (process->death && ht_int(process->death->record, "oom_kills", 0) > 0)
        return true;
    return thread && ht_is(thread->call, "name", ht_string(leak->record, "call")) &&
           (process->fault ||
            ht_user_frame_of(c->job, thread->record) == ht_user_frame_of(c->job, leak->record));
}

static void find_leak(struct ht_case *c, bool leading)
{
    static const char *const cures[][2] = {{"communicator", "MPI_Comm_free"},
                                           {"window", "MPI_Win_free"},
                                           {"datatype", "MPI_Type_free"},
                                           {"request", "MPI_Wait, MPI_Test or MPI_Request_free"}};
    const struct ht_event *example = NULL;
    struct ht_ranks ranks = {0};
    int64_t most = 0, live;
    bool tied = false;

    if (!c->episode->failed || !ht_events_of(c->job, "mpi_handles")->count)
        return;
    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_event *leak = leak_of(c->job->ranks[rank], &live);
        if (!leak)
            continue;
        ht_ranks_add(&ranks, rank);
        tied |= comes_of_leak(c, leak);
        if (live > most) {
            example = leak;
            most = live;
        }
    }
    if (!example || tied != leading)
        return;

    const char *kind = ht_string(example->record, "kind"), *cure = "the call that frees it";
    for (size_t i = 0; i < HT_COUNT(cures); i++)
        cure = strcmp(kind, cures[i][0]) == 0 ? cures[i][1] : cure;
    struct ht_finding *finding =
        ht_find(c, tied ? HT_LIKELY : HT_POSSIBLE, "%s %s %ss, made by %s in %s",
                ht_ranks_on_hosts(c->job, &ranks), ht_agree(&ranks, "leaks", "leak"), kind,
                ht_string(example->record, "call"), ht_where(c->job, example->record));
    finding->ranks = ranks;
    ht_locate(finding, example->process->rank, example->record);
    if (c->episode->cause && ht_is_fatal_mpi_error(c->episode->cause))
        ht_evidence(finding, "MPI ended the job for an error in %s on rank %d.",
                    ht_mpi_error_call(c->job, c->episode->cause), c->episode->cause->process->rank);
    ht_evidence(finding,
                "Rank %d had at least %" PRId64 " %ss alive at once, all from:", example->process->rank, most,
                kind);
    ht_evidence_trace(finding, ht_trace_of(c->job, example->record));
    ht_advise(finding, "each %s made%s needs %s; or make one, and use it again.", kind,
              ht_at_user_frame(c->job, example->record), cure);
}

static const char *use_text(const struct ht_job *job, const struct ht_value *use,
                            const struct ht_frame *place)
{
    place = place ? place : ht_frame_of(job, use, "at");
    return ht_sprintf("%s%s%s", ht_string(use, "name"), place ? " from " : "",
                      place ? ht_frame_text(place) : "");
}

static const char *thread_text(const struct ht_value *use)
{
    return ht_sprintf("Thread %" PRId64 "%s", ht_int(use, "tid", 0),
                      ht_flag(use, "initializer") ? ", which initialized MPI," : "");
}

static void find_thread_level(struct ht_case *c, bool leading)
{
    static const char *const levels[] = {"MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED"};
    const struct ht_events *records = ht_events_of(c->job, "mpi_threads");
    const struct ht_event *example = NULL;
    struct ht_ranks ranks = {0};

    for (size_t i = 0; c->episode->failed && i < records->count; i++) {
        const struct ht_event *record = records->items[i];
        if (!example || ht_flag(record->record, "at_once") > ht_flag(example->record, "at_once"))
            example = record;
        HT_PUSH(ranks, record->process->rank);
    }
    ht_ranks_settle(&ranks);
    bool at_once = example && ht_flag(example->record, "at_once");
    if (!example || at_once != leading)
        return;

    const struct ht_value *one = ht_get(example->record, "one"), *other = ht_get(example->record, "other");
    uint64_t level = (uint64_t)ht_int(example->record, "level", 0);
    struct ht_finding *finding =
        ht_find(c, at_once ? HT_LIKELY : HT_POSSIBLE, "%s used MPI from %s, which %s does not allow",
                ht_ranks_on_hosts(c->job, &ranks), at_once ? "two threads at once" : "a second thread",
                levels[level < HT_COUNT(levels) ? level : 0]);
    finding->ranks = ranks;
    if (ht_get(example->record, "stack"))
        ht_locate(finding, example->process->rank, example->record);
    ht_evidence(finding, "On rank %d:", example->process->rank);
    ht_evidence(finding, "    %s called %s.", thread_text(one),
                use_text(c->job, one, ht_user_frame_of(c->job, example->record)));
    if (*ht_string(other, "name"))
        ht_evidence(finding, "    %s %s %s.", thread_text(other), at_once ? "was in" : "had last called",
                    use_text(c->job, other, NULL));
    ht_evidence(finding, "The job later %s.", c->episode->kind == HT_EPISODE_STALL ? "stalled" : "failed");
    ht_advise(finding,
              "ask MPI_Init_thread for %s and check what it provides, or make all MPI calls from one thread.",
              at_once ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SERIALIZED or more");
}

void ht_rule_handle_leak(struct ht_case *c)
{
    find_leak(c, true);
}

void ht_rule_other_handle_leak(struct ht_case *c)
{
    find_leak(c, false);
}

void ht_rule_thread_level(struct ht_case *c)
{
    find_thread_level(c, true);
}

void ht_rule_other_thread_level(struct ht_case *c)
{
    find_thread_level(c, false);
}
