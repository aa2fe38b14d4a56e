#include "tools/hangtrap/waits/ranks.h"

#include "common/task.h"
#include "tools/hangtrap/model/records.h"
#include "tools/hangtrap/symbols/workers.h"
#include "tools/hangtrap/waits/translators.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MISSED_BEATS 3
#define OLD_SLOTS 64       /* threads that a process could time, before snapshots had `untimed_threads` */
#define COMPUTING_CPU 0.05 /* of a core, which it may share with many spinning ranks */

const struct ht_value *ht_call_of(const struct ht_value *thread)
{
    return ht_at(ht_get(thread, "calls"), 0);
}

int64_t ht_collectives_begun(const struct ht_vertex *rank, const struct ht_translator *api,
                             const char *group_key)
{
    const char *history = ht_string(ht_get(rank->counts, api->collectives_key), group_key);

    return *history >= '0' && *history <= '9' ? (int64_t)(uint32_t)strtoul(history, NULL, 10) : -1;
}

bool ht_has_missed_beats(const struct ht_host *host, double now)
{
    double heartbeat = ht_number(host->state, "heartbeat", 0);
    return heartbeat > 0 && host->state_written > 0 && !ht_flag(host->state, "final") &&
           now - host->state_written > MISSED_BEATS * heartbeat + 1;
}

/* One whose parent has not collected it yet is gone too; one whose first thread alone has ended is not. */
static bool is_gone(int pid)
{
    struct ht_task task;

    if (kill(pid, 0) != 0)
        return errno == ESRCH;
    return ht_task_read(pid, pid, &task) && task.state == 'Z' && task.threads == 1;
}

bool ht_has_vanished(const struct ht_job *job, const struct ht_proc *process)
{
    char here[256] = "";

    if (process->exit || ht_is(process->state, "status", "exited")) /* the state alone tells of an exec */
        return false;
    const char *state = process->host->state_path;
    if (job->launcher_failed || process->death ||
        (state && ht_has_missed_beats(process->host, ht_file_time_now(state))))
        return true;
    gethostname(here, sizeof here - 1);
    return strcmp(process->host->name, here) == 0 && process->pid > 0 && is_gone(process->pid);
}

bool ht_exited_in_mpi(const struct ht_proc *process)
{
    return process && process->exit && ht_get(process->exit->record, "code") && !process->signal &&
           !process->action && !process->fault && ht_last_event(process, "mpi_init") &&
           !ht_last_event(process, "mpi_finalize") && !ht_last_event(process, "mpi_abort");
}

/* Polling UCX or verbs outside any other watched call is communication too, though with nobody that we know.
 */
static bool communicates(const struct ht_value *call)
{
    return ht_translator_of(call) || ht_is(call, "class", "progress");
}

bool ht_computes(const struct ht_value *thread)
{
    const char *states = ht_string(thread, "states");
    return ht_number(thread, "cpu", 0) >= COMPUTING_CPU || (*states && states[strspn(states, "R")] == '\0');
}

bool ht_sleeps_on_libc_lock(const struct ht_job *job, const struct ht_value *thread)
{
    if (!ht_starts_with(ht_string(thread, "syscall"), "futex") || ht_number(thread, "cpu", 0) > 0)
        return false;
    return ht_trace_has_function(ht_trace_of(job, thread), "__lll_lock_wait_private");
}

static bool lately_communicated(const struct ht_snapshot *snapshot, const struct ht_thread *thread)
{
    if (ht_number(snapshot->event->record, "quiet", HT_LONG_WAIT) >= HT_LONG_WAIT || !thread->moved)
        return false;
    const struct ht_value *recent = ht_get(thread->record, "recent");
    for (size_t i = 0; i < ht_length(recent); i++)
        if (ht_translator_of(ht_at(recent, i)))
            return true;
    return false;
}

/* A thread that takes messages from anyone is there to wait. */
static bool only_listens(const struct ht_operations *operations)
{
    for (size_t i = 0; i < operations->count; i++)
        if (operations->items[i].kind != HT_OP_RECEIVE || operations->items[i].peer != HT_ANY)
            return false;
    return true;
}

static void add_wait(struct ht_vertex *vertex, const struct ht_job *job, const struct ht_value *thread,
                     bool main)
{
    const struct ht_value *call = ht_call_of(thread);
    const struct ht_translator *api = ht_translator_of(call);
    size_t before = vertex->operations.count;
    enum ht_coverage coverage = api ? api->translate(&vertex->operations, job, call, thread) : HT_PARTIAL;

    vertex->waits++;
    vertex->partial |= coverage != HT_WHOLE || vertex->operations.count == before;
    vertex->cut |= coverage == HT_CUT;
    if (vertex->kind != HT_RANK_WAITING || main) {
        vertex->thread = thread;
        vertex->seconds = ht_number(call, "seconds", 0);
    }
    vertex->kind = HT_RANK_WAITING;
}

static struct ht_vertex from_snapshot(const struct ht_job *job, const struct ht_episode *episode,
                                      const struct ht_snapshot *snapshot)
{
    bool sampled = ht_get(snapshot->event->record, "interval") != NULL;
    struct ht_vertex vertex = {.kind = HT_RANK_OUTSIDE, .steady = sampled};
    const struct ht_thread *main = NULL;
    const struct ht_thread *active = NULL; /* in a watched call of another kind, or else computing */
    const struct ht_thread *task = NULL;   /* asleep in one */
    bool busy = false;

    for (size_t i = 0; i < snapshot->threads.count; i++) {
        const struct ht_thread *thread = &snapshot->threads.items[i];
        enum ht_work work = thread->call ? HT_NO_WORKER : ht_work_of(job, thread->record);
        if (!thread->main && ht_is(thread->call, "class", "progress"))
            continue; /* a progress thread polls for ever, and waits for nobody */
        bool in_libc = thread->call && ht_sleeps_on_libc_lock(job, thread->record); /* no peer can end that */
        if (!in_libc && communicates(thread->call) && ht_has_waited_long(snapshot, thread, episode))
            add_wait(&vertex, job, thread->record, thread->main);
        else if (!in_libc && (communicates(thread->call) || lately_communicated(snapshot, thread)))
            busy = true;
        else if (thread->call || (work != HT_IDLE_WORKER && ht_computes(thread->record) &&
                                  (!active || (thread->main && !active->call))))
            active = thread;
        else if (work == HT_IN_TASK && !task)
            task = thread;
        if (thread->main || !main)
            main = thread;
        vertex.steady = vertex.steady && !thread->moved && !thread->polling;
    }
    vertex.steady = vertex.steady && !active;
    if (!main)
        return (struct ht_vertex){.kind = HT_RANK_UNSEEN};
    if (busy)
        return (struct ht_vertex){.kind = HT_RANK_BUSY, .thread = main->record};

    bool awaits_tasks = !main->call && ht_work_of(job, main->record) == HT_IDLE_WORKER;
    if (awaits_tasks && !active)
        active = task;

    /* While other threads wait, the main one still speaks for the rank, unless it sleeps until they are done.
     */
    if (vertex.kind == HT_RANK_WAITING) {
        bool joins = (awaits_tasks || ht_starts_with(ht_string(main->record, "syscall"), "futex")) && !active;
        if (communicates(main->call) || (active != main && (joins || !only_listens(&vertex.operations))))
            return vertex;
    }

    /* What a library does on the side, as PyTorch's watchdog does, says less than the program. */
    if (active && !ht_user_frame(ht_trace_of(job, active->record)) && (!active->call || active->polling) &&
        ht_user_frame(ht_trace_of(job, main->record)))
        active = NULL;

    const struct ht_value *thread = (active ? active : main)->record;
    const struct ht_value *call = ht_call_of(thread);
    double quiet = ht_number(snapshot->event->record, "quiet", 0);
    return (struct ht_vertex){
        .kind = HT_RANK_OUTSIDE,
        .thread = thread,
        .seconds = call ? ht_number(call, "seconds", 0) : ht_number(thread, "outside", quiet),
    };
}

static bool has_finished(const struct ht_episode *episode, const struct ht_view *view)
{
    const struct ht_proc *process = view->process;
    const struct ht_event *left = ht_last_event(process, "mpi_finalize");

    if (view->snapshot)
        return left && left->mono <= view->snapshot->event->mono;
    if (!left && ht_exited_in_mpi(process))
        left = process->exit;
    return left && (!episode->cause || ht_seconds_between(left, episode->cause) >= 0);
}

/* Older shims said so only in a note, once for each host. */
static bool has_untimed_threads(const struct ht_job *job, const struct ht_snapshot *snapshot)
{
    const struct ht_events *notes = ht_events_of(job, "note");
    const struct ht_proc *process = snapshot->event->process;
    bool crowded = snapshot->threads.count > OLD_SLOTS;
    size_t timed = 0;

    if (ht_int(snapshot->event->record, "untimed_threads", 0) > 0 ||
        ht_int(snapshot->event->record, "listed", 0) > (int64_t)snapshot->threads.count)
        return true;
    for (size_t i = 0; crowded && i < snapshot->threads.count; i++)
        timed += ht_get(snapshot->threads.items[i].record, "calls") != NULL;
    if (timed == OLD_SLOTS)
        notes = &process->host->events;
    else if (notes->count)
        notes = &process->events;
    for (size_t i = 0; i < notes->count; i++)
        if (strcmp(notes->items[i]->type, "note") == 0 && ht_is(notes->items[i]->record, "topic", "slots"))
            return true;
    return false;
}

/* A thread that is not timed may be in any call, so its rank is neither outside nor stuck. */
static void allow_for_untimed(struct ht_vertex *vertex)
{
    if (vertex->kind == HT_RANK_OUTSIDE)
        vertex->kind = HT_RANK_UNTIMED;
    vertex->partial = true;
    vertex->waits++;
}

struct ht_vertex ht_rank_vertex(const struct ht_job *job, const struct ht_episode *episode, int rank)
{
    const struct ht_view *view = &episode->ranks[rank];
    struct ht_vertex vertex = {.kind = HT_RANK_UNSEEN};

    if (view->snapshot) {
        vertex = from_snapshot(job, episode, view->snapshot);
        vertex.counts = view->snapshot->event->record;
        if (has_untimed_threads(job, view->snapshot))
            allow_for_untimed(&vertex);
    }
    if (!view->process || !has_finished(episode, view))
        return vertex;

    const struct ht_event *finalize = ht_last_event(view->process, "mpi_finalize");
    bool answered = view->snapshot && strcmp(view->snapshot->event->type, "snapshot") == 0;
    return (struct ht_vertex){.kind = HT_RANK_FINALIZING,
                              .thread = vertex.thread,
                              .counts = finalize && !answered ? finalize->record : vertex.counts,
                              .seconds = vertex.seconds};
}
