/* Notes on how the job ended, and on what hangtrap itself did to it. */
#include "tools/hangtrap/model/totals.h"
#include "tools/hangtrap/rules/rule.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TOPICS_SHOWN 6
#define COSTLY_SECONDS 1.0 /* queueing matters if it cost some rank this much, */
#define COSTLY_SHARE 0.02  /* and this share of its life */

static double lifetime(const struct ht_proc *process)
{
    if (!process->events.count)
        return 0;
    double last = process->events.items[process->events.count - 1]->mono;
    double saved = process->exit ? 0 : ht_number(process->host->state, "mono", 0);
    return (saved > last ? saved : last) - process->events.items[0]->mono;
}

static void describe_queue(struct ht_case *c, const struct ht_queue_total *queue)
{
    ht_remark(c,
              "%.0f of %.0f turns at the %s semaphore had to queue: %s in all, %s at most at once, and %s "
              "for rank %d, which queued most.",
              queue->waits, queue->taken + queue->bypassed, queue->name, ht_duration(queue->waited),
              ht_duration(queue->longest), ht_duration(queue->worst_waited), queue->worst->rank);
    if (queue->worst_waited < COSTLY_SECONDS || queue->worst_waited < COSTLY_SHARE * lifetime(queue->worst))
        return;
    long slots = strtol(ht_host_setting(queue->worst->host, "HANGTRAP_SLOTS"), NULL, 10);
    ht_remark(c,
              "That queueing slowed the job. HANGTRAP_SLOTS=%ld admits more callers at once, but lets their "
              "calls race again.",
              slots > 1 && slots < 1000 ? 2 * slots : 2);
}

static const char *holder_text(const struct ht_value *overdue)
{
    int64_t pid = ht_int(overdue, "holder_pid", 0);

    if (!pid)
        return "a process of another container";
    if (ht_get(overdue, "holder_rank"))
        return ht_sprintf("rank %" PRId64 " (pid %" PRId64 ")", ht_int(overdue, "holder_rank", 0), pid);
    return ht_sprintf("%s, of another job (pid %" PRId64 ")", ht_string(overdue, "holder_program"), pid);
}

void ht_note_queueing(struct ht_case *c)
{
    struct ht_totals totals = ht_add_up(c->job);
    const struct ht_events *overdue = ht_events_of(c->job, "overdue");

    for (size_t i = 0; i < HT_COUNT(totals.queues); i++)
        if (totals.queues[i].worst)
            describe_queue(c, &totals.queues[i]);
    if (!overdue->count)
        return;
    const struct ht_value *record = overdue->items[0]->record;
    ht_remark(c, "%s went ahead without the %s semaphore after %s behind %s%s.",
              ht_capital(ht_process_text(overdue->items[0]->process)), ht_string(record, "gate"),
              ht_duration(ht_number(record, "seconds", 0)), holder_text(record),
              overdue->count > 1 ? ht_sprintf("; that happened %zu times", overdue->count) : "");
}

void ht_note_endings(struct ht_case *c)
{
    struct ht_ranks failed = {0};
    struct ht_ranks unkillable = {0};
    int64_t code = 0;

    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_proc *process = c->job->ranks[rank];
        int64_t own = process && process->exit ? ht_int(process->exit->record, "code", 0) : 0;
        if (process && process->action && ht_flag(process->action->record, "unkillable"))
            ht_ranks_add(&unkillable, rank);
        if (!own || (code && own != code) || process->action || process->fault ||
            ht_last_event(process, "mpi_abort"))
            continue;
        code = own;
        ht_ranks_add(&failed, rank);
    }
    if (failed.count)
        ht_remark(c, "%s exited with status %" PRId64 ".", ht_capital(ht_ranks_on_hosts(c->job, &failed)),
                  code);
    if (unkillable.count)
        ht_remark(c, "%s had a thread in state D at the end, which may outlive SIGKILL.",
                  ht_capital(ht_ranks_on_hosts(c->job, &unkillable)));
}

/* What the library said about itself, once for each text. */
void ht_note_library(struct ht_case *c)
{
    const struct ht_events *notes = ht_events_of(c->job, "note");
    const struct ht_events *exits = ht_events_of(c->job, "exit");
    struct ht_map said = {0};
    double dropped = 0;

    for (size_t i = 0; i < notes->count && said.count < TOPICS_SHOWN; i++) {
        const char *text = ht_string(notes->items[i]->record, "text");
        void **mark = ht_map_at(&said, (uintptr_t)text, 0);
        if (!*mark)
            ht_remark(c, "On %s: %s", notes->items[i]->process->host->name, text);
        *mark = c;
    }
    for (size_t i = 0; i < exits->count; i++)
        dropped += ht_number(exits->items[i]->record, "dropped", 0);
    if (dropped > 0)
        ht_remark(c, "The library dropped %.0f of its records, so this report may be incomplete.", dropped);
}
