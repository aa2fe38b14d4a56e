#include "tools/hangtrap/waits/windows.h"

#include "tools/hangtrap/waits/mpi.h"
#include "tools/hangtrap/waits/ranks.h"

#define MOST_CANDIDATES 8
#define SOME_TARGET HT_NOBODY /* a key under which every lock of a window is listed too */

/* The first holder of each kind of lock on one target of a window. */
struct holders {
    int exclusive, shared; /* 1 + a rank, or 0 */
};

struct survey {
    struct ht_graph *graph;
    struct ht_map holders, idle; /* by window and target; by window */
};

static const struct ht_value *locks_of(const struct ht_graph *graph, int rank)
{
    return ht_get(graph->vertices.items[rank].counts, "window_locks");
}

/* Of a call's arguments, or of a lock. HT_ANY stands for all. */
static int target_of(const struct ht_value *record)
{
    int64_t target = ht_int(record, "target", HT_ANY);
    return target >= 0 && target < HT_RANK_LIMIT ? (int)target : HT_ANY;
}

static bool overlap(const struct ht_value *one, const struct ht_value *other)
{
    return ht_hex(one, "comm") == ht_hex(other, "comm") &&
           (target_of(one) == target_of(other) || target_of(one) == HT_ANY || target_of(other) == HT_ANY);
}

/* Returns the arguments of the one-sided call or request that a rank waits in, or NULL. */
static const struct ht_value *access_of(const struct ht_vertex *vertex)
{
    const struct ht_value *arguments = ht_get(ht_call_of(vertex->thread), "args");
    const struct ht_value *request = ht_at(ht_get(arguments, "requests"), 0);

    if (vertex->kind != HT_RANK_WAITING || vertex->waits != 1 || vertex->operations.count)
        return NULL;
    return ht_get(arguments, "target") ? arguments : ht_get(request, "target") ? request : NULL;
}

static void note_holder(struct survey *survey, const struct ht_value *lock, int target, int rank)
{
    void **place = ht_map_at(&survey->holders, ht_hex(lock, "comm"), (uint64_t)target);
    struct holders *holders = *place = *place ? *place : HT_NEW(struct holders, 1);
    int *holder = ht_flag(lock, "exclusive") ? &holders->exclusive : &holders->shared;

    *holder = *holder ? *holder : 1 + rank;
}

/* An MPI may return from MPI_Win_lock at once, so a rank that waits for a target does not hold its lock. */
static void note_locks(struct survey *survey, int rank)
{
    const struct ht_value *locks = locks_of(survey->graph, rank);
    const struct ht_value *access = locks ? access_of(&survey->graph->vertices.items[rank]) : NULL;

    for (size_t i = 0; i < ht_length(locks); i++) {
        const struct ht_value *lock = ht_at(locks, i);
        if (access && overlap(access, lock))
            continue;
        note_holder(survey, lock, target_of(lock), rank);
        note_holder(survey, lock, SOME_TARGET, rank);
    }
}

/* Returns a rank whose lock conflicts with a wanted one, or HT_NOBODY. */
static int rival_of(const struct survey *survey, const struct ht_value *wanted)
{
    const int keys[] = {target_of(wanted) == HT_ANY ? SOME_TARGET : target_of(wanted), HT_ANY};

    for (size_t i = 0; i < HT_COUNT(keys); i++) {
        const struct holders *holders =
            ht_map_get(&survey->holders, ht_hex(wanted, "comm"), (uint64_t)keys[i]);
        if (holders && (holders->exclusive || (holders->shared && ht_flag(wanted, "exclusive"))))
            return (holders->exclusive ? holders->exclusive : holders->shared) - 1;
    }
    return HT_NOBODY;
}

static int holder_for(const struct survey *survey, int rank, const struct ht_value *access)
{
    const struct ht_value *own = locks_of(survey->graph, rank);
    int holder = ht_get(access, "exclusive") ? rival_of(survey, access) : HT_NOBODY;

    for (size_t i = 0; i < ht_length(own) && holder == HT_NOBODY && !ht_get(access, "exclusive"); i++)
        if (overlap(access, ht_at(own, i)))
            holder = rival_of(survey, ht_at(own, i));
    return holder == rank ? HT_NOBODY : holder;
}

static bool is_outside(const struct ht_graph *graph, int rank)
{
    return rank >= 0 && rank < graph->job->size && graph->vertices.items[rank].kind == HT_RANK_OUTSIDE;
}

/* Returns the first few members of a window that are outside MPI. */
static const struct ht_ranks *idle_members(struct survey *survey, uint64_t window)
{
    void **place = ht_map_at(&survey->idle, window, 0);

    if (!*place) {
        struct ht_members members = ht_members_of(survey->graph->job, window);
        struct ht_ranks *idle = *place = HT_NEW(struct ht_ranks, 1);
        for (size_t i = 0; i < members.count && idle->count < MOST_CANDIDATES; i++)
            if (is_outside(survey->graph, members.items[i]))
                ht_ranks_add(idle, members.items[i]);
    }
    return *place;
}

static void add_wait(struct ht_vertex *vertex, const struct ht_value *access, enum ht_operation_kind kind,
                     int peer)
{
    const struct ht_value *call = ht_call_of(vertex->thread);
    bool request = ht_get(access, "name") != NULL;

    HT_PUSH(vertex->operations,
            (struct ht_operation){.kind = kind,
                                  .peer = peer,
                                  .group = ht_hex(access, "comm"),
                                  .bytes = -1,
                                  .required = !request && (kind == HT_OP_LOCK || target_of(access) == peer),
                                  .request = request,
                                  .name = ht_string(request ? access : call, "name"),
                                  .api = &ht_mpi_translator,
                                  .call = call,
                                  .thread = vertex->thread});
    vertex->partial = !vertex->operations.items[0].required;
}

/* A target that is outside MPI may be why a lock is neither granted nor given back, so it goes before a
 * holder that is inside. */
static void add_waits(struct survey *survey, int rank, const struct ht_value *access)
{
    struct ht_graph *graph = survey->graph;
    struct ht_vertex *vertex = &graph->vertices.items[rank];
    int holder = holder_for(survey, rank, access), target = target_of(access);

    if (holder != HT_NOBODY && (is_outside(graph, holder) || !is_outside(graph, target))) {
        add_wait(vertex, access, HT_OP_LOCK, holder);
    } else if (is_outside(graph, target)) {
        add_wait(vertex, access, HT_OP_ACCESS, target);
    } else if (target == HT_ANY) {
        const struct ht_ranks *idle = idle_members(survey, ht_hex(access, "comm"));
        for (size_t i = 0; i < idle->count; i++)
            add_wait(vertex, access, HT_OP_ACCESS, idle->items[i]);
    }
}

void ht_add_window_waits(struct ht_graph *graph)
{
    struct survey survey = {.graph = graph};

    for (int rank = 0; rank < graph->job->size; rank++)
        note_locks(&survey, rank);
    for (int rank = 0; rank < graph->job->size; rank++) {
        const struct ht_value *access = access_of(&graph->vertices.items[rank]);
        if (access)
            add_waits(&survey, rank, access);
    }
}

const struct ht_value *ht_awaited_window_lock(const struct ht_graph *graph,
                                              const struct ht_operation *operation)
{
    const struct ht_value *arguments = ht_get(operation->call, "args");
    const struct ht_value *access = operation->request ? ht_at(ht_get(arguments, "requests"), 0) : arguments;
    const struct ht_value *locks = operation->kind == HT_OP_LOCK ? locks_of(graph, operation->peer) : NULL;

    for (size_t i = 0; i < ht_length(locks); i++)
        if (overlap(access, ht_at(locks, i)))
            return ht_at(locks, i);
    return NULL;
}
