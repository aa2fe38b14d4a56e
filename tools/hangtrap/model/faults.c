#include "tools/hangtrap/model/faults.h"

#include <string.h>

enum whereabouts { UNKNOWN, IN_HANDLER, ELSEWHERE };

static const struct ht_value *stack_of(const struct ht_job *job, const struct ht_value *record)
{
    return ht_definition(job, "stack", ht_hex(record, "stack"));
}

/* Takes the last frame off the first `*length` bytes of a list, and returns it; or NULL if there is none, or
 * it is inferred. */
static const char *pop_outermost(const char *frames, size_t *length)
{
    const char *space = memrchr(frames, ' ', *length), *frame = space ? space + 1 : frames;
    size_t size = (size_t)(frames + *length - frame);

    *length = space ? (size_t)(space - frames) : 0;
    if (!size || *frame == '~')
        return NULL;
    return *frame == '=' ? ht_sprintf("%.*s", (int)size - 1, frame + 1)
                         : ht_sprintf("%.*s", (int)size, frame);
}

/* A thread in a handler has the whole stack of the fault at the outer end of its own. */
static enum whereabouts compare(const struct ht_value *at_fault, const struct ht_value *later)
{
    const char *then = ht_string(at_fault, "frames"), *now = ht_string(later, "frames");
    size_t then_left = strlen(then), now_left = strlen(now);
    unsigned shared = 0;

    for (; then_left; shared++) {
        const char *one = pop_outermost(then, &then_left), *other = pop_outermost(now, &now_left);
        if (!one || !other)
            return UNKNOWN;
        if (strcmp(one, other) != 0) /* a stack that starts elsewhere was cut, or its unwinding failed */
            return shared ? ELSEWHERE : UNKNOWN;
    }
    return shared ? IN_HANDLER : UNKNOWN;
}

/* Goes by the last snapshot since the fault that tells. */
static enum whereabouts whereabouts_after(const struct ht_job *job, const struct ht_event *fault)
{
    const struct ht_proc *process = fault->process;
    enum whereabouts last = UNKNOWN;

    for (size_t i = 0; i < process->snapshots.count; i++) {
        const struct ht_snapshot *snapshot = process->snapshots.items[i];
        if (snapshot->event->mono <= fault->mono)
            continue;
        for (size_t t = 0; t < snapshot->threads.count; t++) {
            const struct ht_thread *thread = &snapshot->threads.items[t];
            enum whereabouts seen = thread->tid == ht_int(fault->record, "tid", 0)
                                        ? compare(stack_of(job, fault->record), stack_of(job, thread->record))
                                        : UNKNOWN;
            last = seen == UNKNOWN ? last : seen;
        }
    }
    return last;
}

static bool was_survived(const struct ht_job *job, const struct ht_event *fault)
{
    return ht_flag(fault->record, "unfinished") &&
           (ht_exited_well(fault->process) || whereabouts_after(job, fault) == ELSEWHERE);
}

void ht_drop_survived_faults(const struct ht_job *job)
{
    const struct ht_events *faults = ht_events_of(job, "fault");

    for (size_t i = 0; i < faults->count; i++) {
        struct ht_proc *process = faults->items[i]->process;
        if (!process->fault || process->fault == faults->items[i])
            process->fault = was_survived(job, faults->items[i]) ? NULL : faults->items[i];
    }
}

bool ht_fault_is_doubtful(const struct ht_job *job, const struct ht_event *fault)
{
    return ht_flag(fault->record, "unfinished") && !ht_get(fault->record, "handler") &&
           whereabouts_after(job, fault) != IN_HANDLER;
}
