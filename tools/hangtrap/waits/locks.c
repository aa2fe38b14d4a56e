#include "tools/hangtrap/waits/locks.h"

#include "tools/hangtrap/symbols/trace.h"

#define MAX_STEPS 64 /* ends a cycle of threads */

struct holders {
    struct ht_holder *items;
    size_t count, capacity;
};

static const char *on_no_group(const struct ht_job *job __attribute__((unused)),
                               uint64_t group __attribute__((unused)))
{
    return "";
}

int ht_awaited_tid(const struct ht_value *thread)
{
    return (int)ht_int(ht_get(thread, "mutex"), "owner", ht_int(thread, "joins", 0));
}

static struct ht_sleeper thread_in(const struct ht_snapshot *snapshot, int tid)
{
    for (size_t i = 0; snapshot && i < snapshot->threads.count; i++)
        if (snapshot->threads.items[i].tid == tid)
            return (struct ht_sleeper){snapshot, snapshot->threads.items[i].record};
    return (struct ht_sleeper){0};
}

struct ht_sleeper ht_awaited_thread(const struct ht_episode *episode, struct ht_sleeper waiter)
{
    int tid = ht_awaited_tid(waiter.thread);
    if (!tid)
        return (struct ht_sleeper){0};

    struct ht_sleeper found = thread_in(waiter.snapshot, tid);
    const struct ht_host *host = waiter.snapshot->event->process->host;
    bool shared = ht_flag(ht_get(waiter.thread, "mutex"), "shared");
    for (size_t i = 0; shared && !found.thread && i < episode->snapshots.count; i++)
        if (episode->snapshots.items[i]->event->process->host == host)
            found = thread_in(episode->snapshots.items[i], tid);
    return found;
}

struct ht_sleeper ht_end_of_waits(const struct ht_episode *episode, struct ht_sleeper waiter)
{
    for (int step = 0; step < MAX_STEPS; step++) {
        struct ht_sleeper next = ht_awaited_thread(episode, waiter);
        if (!next.thread || next.snapshot != waiter.snapshot)
            break;
        waiter = next;
    }
    return waiter;
}

/* Such a path names another file on each host. */
static bool is_local(const char *path)
{
    static const char *const places[] = {"/tmp/", "/var/", "/run/", "/dev/", "/memfd:"};

    for (size_t i = 0; i < HT_COUNT(places); i++)
        if (ht_starts_with(path, places[i]))
            return true;
    return false;
}

static void add_holder(struct ht_map *index, const struct ht_host *host, struct ht_holder holder)
{
    struct holders **holders =
        (struct holders **)ht_map_at(index, (uintptr_t)ht_string(holder.lock, "file"), (uintptr_t)host);

    *holders = *holders ? *holders : HT_NEW(struct holders, 1);
    HT_PUSH(**holders, holder);
}

const struct ht_map *ht_index_locks(const struct ht_episode *episode)
{
    struct ht_map *index = HT_NEW(struct ht_map, 1);

    for (size_t s = 0; s < episode->snapshots.count; s++) {
        const struct ht_snapshot *snapshot = episode->snapshots.items[s];
        const struct ht_value *locks = ht_get(snapshot->event->record, "locks");
        for (size_t i = 0; i < ht_length(locks); i++) {
            add_holder(index, snapshot->event->process->host, (struct ht_holder){ht_at(locks, i), snapshot});
            add_holder(index, NULL, (struct ht_holder){ht_at(locks, i), snapshot});
        }
    }
    return index;
}

/* `own` says that the waiter's process holds it, in which case only a lock of another descriptor is in its
 * way. */
static bool conflicts(const struct ht_value *thread, const struct ht_value *held, bool own)
{
    const struct ht_value *wanted = ht_get(thread, "lock");

    if (own && ((ht_flag(wanted, "by_process") && ht_flag(held, "by_process")) || !ht_get(held, "fd") ||
                ht_int(held, "fd", -1) == ht_int(thread, "fd", -1)))
        return false;
    return ht_string(wanted, "kind") == ht_string(held, "kind") &&
           (ht_flag(wanted, "exclusive") || ht_flag(held, "exclusive")) &&
           ht_int(wanted, "start", 0) <= ht_int(held, "end", INT64_MAX) &&
           ht_int(held, "start", 0) <= ht_int(wanted, "end", INT64_MAX);
}

static struct ht_holder search(const struct ht_map *index, struct ht_sleeper waiter,
                               const struct ht_host *host)
{
    const struct holders *holders =
        ht_map_get(index, (uintptr_t)ht_string(waiter.thread, "file"), (uintptr_t)host);

    for (size_t i = 0; holders && i < holders->count; i++)
        if (conflicts(waiter.thread, holders->items[i].lock, holders->items[i].snapshot == waiter.snapshot))
            return holders->items[i];
    return (struct ht_holder){0};
}

/* The kernel knows of this host's holders only. One on another host is told by the path alone, and so comes
 * last. */
struct ht_holder ht_holder_of(const struct ht_map *index, struct ht_sleeper waiter)
{
    const struct ht_proc *process = waiter.snapshot->event->process;
    const struct ht_value *nearby = ht_get(ht_get(waiter.thread, "lock"), "locks");
    struct ht_holder holder = search(index, waiter, process->host);

    for (size_t i = 0; !holder.lock && i < ht_length(nearby); i++) {
        const struct ht_value *held = ht_at(nearby, i);
        if (ht_get(held, "pid") && conflicts(waiter.thread, held, ht_int(held, "pid", 0) == process->pid))
            holder.lock = held;
    }
    if (holder.snapshot)
        return holder;

    /* Containers with names of their own are hosts that share a kernel. */
    struct ht_holder remote = search(index, waiter, NULL);
    if (holder.lock)
        return remote.lock && remote.snapshot->event->process->pid == ht_int(holder.lock, "pid", 0) ? remote
                                                                                                    : holder;
    return is_local(ht_string(waiter.thread, "file")) ? holder : remote;
}

/* Any of a process's threads may be the one that will release a file lock. */
static bool has_other_threads(const struct ht_job *job, struct ht_sleeper waiter)
{
    for (size_t i = 0; i < waiter.snapshot->threads.count; i++) {
        const struct ht_value *thread = waiter.snapshot->threads.items[i].record;
        if (thread != waiter.thread && !ht_awaited_tid(thread) && ht_user_frame(ht_trace_of(job, thread)))
            return true;
    }
    return false;
}

/* Returns the snapshot of the process that holds what a thread has long been waiting for, or NULL. */
static const struct ht_snapshot *lasting_holder(const struct ht_graph *graph, const struct ht_map *index,
                                                struct ht_sleeper waiter)
{
    const struct ht_value *lock = ht_get(waiter.thread, "lock");

    /* A lock that passes from rank to rank wakes its waiters. */
    if (ht_get(waiter.snapshot->event->record, "interval") && !ht_flag(waiter.thread, "unwoken"))
        return NULL;
    if (!lock) {
        const struct ht_snapshot *owner = ht_awaited_thread(graph->episode, waiter).snapshot;
        return owner == waiter.snapshot ? NULL : owner;
    }
    const struct ht_snapshot *holder = ht_flag(lock, "vague") ? NULL : ht_holder_of(index, waiter).snapshot;
    return holder == waiter.snapshot && has_other_threads(graph->job, waiter) ? NULL : holder;
}

/* Turns each rank that sleeps on a lock of a rank into one that waits for it. */
static void add_waits(struct ht_graph *graph)
{
    const struct ht_map *index = ht_index_locks(graph->episode);

    for (int rank = 0; rank < graph->job->size; rank++) {
        struct ht_vertex *vertex = &graph->vertices.items[rank];
        if (vertex->kind != HT_RANK_OUTSIDE)
            continue;

        struct ht_sleeper waiter = {graph->episode->ranks[rank].snapshot, vertex->thread};
        waiter = ht_end_of_waits(graph->episode, waiter);
        const struct ht_snapshot *holder = lasting_holder(graph, index, waiter);
        if (!holder || graph->episode->ranks[holder->event->process->rank].snapshot != holder)
            continue;

        /* It is not `steady`, and so proves nothing: a timer's signal is the usual way to limit such a wait.
         */
        bool by_file = ht_get(waiter.thread, "lock");
        vertex->kind = HT_RANK_WAITING;
        vertex->thread = waiter.thread;
        vertex->waits = 1;
        HT_PUSH(vertex->operations,
                (struct ht_operation){
                    .kind = HT_OP_LOCK,
                    .peer = holder->event->process->rank,
                    .group = HT_WORLD,
                    .bytes = -1,
                    .required = true,
                    .name = by_file ? ht_string(waiter.thread, "syscall") : "pthread_mutex_lock",
                    .api = &ht_lock_translator,
                    .thread = waiter.thread,
                });
    }
}

const struct ht_translator ht_lock_translator = {
    .add_queued = add_waits, .on_group = on_no_group, .prefix = ""};
