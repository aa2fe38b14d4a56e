#include "tools/hangtrap/symbols/groups.h"

/* Stacks are equal if they read the same: an offset counts only where it is all that there is. */
static const void *reading_of(const struct ht_trace *trace)
{
    struct reading { /* whole words, since padding would be compared too */
        const char *function, *file, *module;
        uint64_t offset, line, flags;
    } *readings = HT_NEW(struct reading, trace->count + 1);

    for (size_t i = 0; i < trace->count; i++) {
        const struct ht_frame *frame = &trace->items[i];
        readings[i] = (struct reading){frame->function,       frame->file,
                                       frame->module,         frame->function ? 0 : frame->offset,
                                       (uint64_t)frame->line, frame->inferred + 2U * frame->watched};
    }
    return ht_intern(readings, (trace->count + trace->cut) * sizeof *readings);
}

static int by_weight(const void *a, const void *b)
{
    const struct ht_group *first = *(struct ht_group *const *)a;
    const struct ht_group *second = *(struct ht_group *const *)b;
    if (first->leading != second->leading)
        return second->leading - first->leading;
    return ht_ranks_compare(&first->ranks, &second->ranks);
}

struct ht_groups ht_group_threads(const struct ht_job *job, const struct ht_episode *episode)
{
    struct ht_groups groups = {0};
    struct ht_map readings = {0};
    struct ht_map known = {0};

    for (size_t s = 0; s < episode->snapshots.count; s++) {
        const struct ht_snapshot *snapshot = episode->snapshots.items[s];
        int rank = snapshot->event->process->rank;
        for (size_t i = 0; i < snapshot->threads.count; i++) {
            const struct ht_thread *thread = &snapshot->threads.items[i];
            const struct ht_trace *trace = ht_trace_of(job, thread->record);
            const char *call = ht_string(thread->call, "name");
            void **reading = ht_map_at(&readings, (uintptr_t)trace, 0);
            *reading = *reading ? *reading : (void *)reading_of(trace);

            struct ht_group **group =
                (struct ht_group **)ht_map_at(&known, (uintptr_t)*reading, (uintptr_t)call);
            if (!*group) {
                *group = HT_NEW(struct ht_group, 1);
                **group = (struct ht_group){.trace = trace, .call = call};
                HT_PUSH(groups, *group);
            }
            ht_ranks_add(&(*group)->ranks, rank);
            (*group)->threads++;
            (*group)->leading |= thread == episode->ranks[rank].thread;
        }
    }
    HT_SORT(groups, by_weight);
    return groups;
}
