#include "tools/hangtrap/waits/streams.h"

const struct ht_thread *ht_gpu_waiter(const struct ht_episode *episode, int rank, bool sides)
{
    const struct ht_snapshot *snapshot = episode->ranks[rank].snapshot;
    const struct ht_thread *found = NULL;

    for (size_t i = 0; snapshot && i < snapshot->threads.count; i++) {
        const struct ht_thread *thread = &snapshot->threads.items[i];
        if ((ht_is(thread->call, "class", "sync") || ht_is(thread->call, "class", "nccl")) &&
            ht_has_waited_long(snapshot, thread, episode) && (sides || thread->main || !thread->polling) &&
            (!found || thread->main || (found->polling && !found->main)))
            found = thread;
    }
    return found;
}

static bool can_finish(const struct ht_queued *queued, bool lenient)
{
    const struct ht_meeting *meeting = queued->meeting;
    return queued->done || (lenient && queued->may_finish_alone) ||
           !(meeting->behind.count || meeting->unidentified || meeting->unreached || meeting->differs);
}

/* Plays one batch, unless a stream of its is blocked, and blocks them all unless it finishes. Returns true if
 * that changed anything. */
static bool play_batch(struct ht_queued *first, struct ht_queued *end, bool *blocked, bool lenient)
{
    bool reached = true, finished = true, changed = false;

    for (const struct ht_queued *each = first; each < end; each++)
        reached = reached && !each->held && (each->stream < 0 || !blocked[each->stream]);
    for (struct ht_queued *each = first; each < end && reached && !each->reached; each++) {
        each->meeting->unreached--;
        each->reached = changed = true;
    }
    for (struct ht_queued *each = first; each < end; each++) {
        changed |= reached && !each->finished && can_finish(each, lenient);
        each->finished = reached && can_finish(each, lenient);
        finished = finished && each->finished;
    }
    for (const struct ht_queued *each = first; each < end && !finished; each++)
        if (each->stream >= 0)
            blocked[each->stream] = true;
    return changed;
}

static bool play_queue(struct ht_queue *queue, bool lenient)
{
    struct ht_queued *last = queue->items + queue->count;
    bool blocked[HT_MAX_STREAMS] = {false};
    bool changed = false;

    for (struct ht_queued *first = queue->items, *end = first; first < last; first = end) {
        while (end < last && end->batch == first->batch)
            end++;
        changed |= play_batch(first, end, blocked, lenient);
    }
    return changed;
}

static void play(struct ht_queue *queues, int size, bool lenient)
{
    for (struct ht_queue *queue = queues; queue < queues + size; queue++) {
        for (struct ht_queued *each = queue->items; each < queue->items + queue->count; each++) {
            each->reached = each->finished = false;
            each->meeting->unreached = each->meeting->parts.count;
            each->meeting->absent = (struct ht_ranks){0};
        }
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (struct ht_queue *queue = queues; queue < queues + size; queue++)
            changed |= play_queue(queue, lenient);
    }
}

static bool is_in_the_way(const struct ht_queued *queued)
{
    return queued->reached && !queued->finished;
}

static const struct ht_ranks *absent_from(struct ht_meeting *meeting)
{
    if (meeting->absent.count || (!meeting->behind.count && !meeting->unreached))
        return &meeting->absent;
    for (size_t i = 0; i < meeting->behind.count; i++)
        HT_PUSH(meeting->absent, meeting->behind.items[i]);
    for (size_t i = 0; i < meeting->parts.count; i++)
        if (!meeting->parts.items[i]->reached)
            HT_PUSH(meeting->absent, meeting->parts.items[i]->rank);
    ht_ranks_settle(&meeting->absent);
    return &meeting->absent;
}

static bool add_wait(struct ht_vertex *vertex, const struct ht_queue *queue, const struct ht_thread *thread)
{
    size_t before = vertex->operations.count;

    for (const struct ht_queued *each = queue->items; each < queue->items + queue->count; each++) {
        if (!is_in_the_way(each))
            continue;
        struct ht_operation operation = each->operation;
        operation.call = thread->call;
        operation.thread = thread->record;
        operation.absent = absent_from(each->meeting);
        operation.required = !each->may_finish_alone;
        operation.match = each->may_finish_alone ? HT_SEEMS_UNMATCHED : HT_UNMATCHED;
        vertex->partial |= each->meeting->unidentified;
        HT_PUSH(vertex->operations, operation);
    }
    if (vertex->operations.count == before)
        return false;
    if (vertex->kind != HT_RANK_WAITING || thread->main) {
        vertex->thread = thread->record;
        vertex->seconds = ht_number(thread->call, "seconds", 0);
    }
    vertex->kind = HT_RANK_WAITING;
    vertex->waits++;
    vertex->steady = false; /* nothing proves that the wait is behind these very operations */
    return true;
}

/* Returns, for each rank, whether another's operation cannot go on without it. */
static const bool *find_awaited(struct ht_queue *queues, int size)
{
    bool *awaited = HT_NEW(bool, (size_t)size);

    for (struct ht_queue *queue = queues; queue < queues + size; queue++) {
        for (struct ht_queued *each = queue->items; each < queue->items + queue->count; each++) {
            if (!is_in_the_way(each) || each->meeting->absent.count)
                continue;
            const struct ht_ranks *absent = absent_from(each->meeting);
            for (size_t i = 0; i < absent->count; i++)
                awaited[absent->items[i]] = true;
        }
    }
    return awaited;
}

static bool add_waits(struct ht_graph *graph, struct ht_queue *queues, bool lenient)
{
    bool any = false;

    play(queues, graph->job->size, lenient);
    const bool *awaited = find_awaited(queues, graph->job->size);
    for (int rank = 0; rank < graph->job->size; rank++) {
        struct ht_vertex *vertex = &graph->vertices.items[rank];
        bool outside = vertex->kind == HT_RANK_OUTSIDE;
        for (size_t i = 0; lenient && i < queues[rank].count; i++)
            vertex->gpu_held_up |= is_in_the_way(&queues[rank].items[i]);
        /* Where others wait for a rank, it matters where its program is, not what a side thread polls. */
        const struct ht_thread *thread = ht_gpu_waiter(graph->episode, rank, outside && !awaited[rank]);
        if (thread && (outside || vertex->kind == HT_RANK_WAITING))
            any |= add_wait(vertex, &queues[rank], thread);
    }
    return any;
}

/* What may have finished alone is suspected only if nothing else explains a wait. */
void ht_add_queued_waits(struct ht_graph *graph, struct ht_queue *queues)
{
    if (!add_waits(graph, queues, true))
        add_waits(graph, queues, false);
}

bool ht_gpu_waits_for_ranks(const struct ht_vertex *vertex)
{
    bool suspected = false;
    for (size_t i = 0; i < vertex->operations.count; i++)
        suspected |= vertex->operations.items[i].absent != NULL;
    return vertex->gpu_held_up || (suspected && vertex->stuck);
}
