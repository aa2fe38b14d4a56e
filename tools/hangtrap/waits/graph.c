#include "tools/hangtrap/waits/graph.h"

#include "tools/hangtrap/waits/matching.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/search.h"
#include "tools/hangtrap/waits/translators.h"
#include "tools/hangtrap/waits/windows.h"

#include <inttypes.h>

/* A collective that some rank waits in. */
struct collective {
    int vertex;
    const struct ht_operation *operation; /* of the first such rank */
};

/* A group that some rank waits on. */
struct group {
    uint64_t id;
    struct ht_members members;
    HT_LIST(struct collective) collectives;
    int any[2];               /* the vertices for any member of its first or second side, or 0 */
    struct ht_map first_side; /* if it has two */
};

struct builder {
    struct ht_graph *graph;
    HT_LIST(struct group *) groups;
    struct ht_map groups_by_id, collectives;
    int init, finalize; /* their vertices, or 0 */
};

static struct ht_vertex *vertex_at(const struct builder *b, int index)
{
    return &b->graph->vertices.items[index];
}

static int add_vertex(struct builder *b, struct ht_vertex vertex)
{
    HT_PUSH(b->graph->vertices, vertex);
    return (int)b->graph->vertices.count - 1;
}

static void add_edge(struct builder *b, int from, int to, bool needed, const struct ht_operation *operation)
{
    HT_PUSH(vertex_at(b, from)->edges, (struct ht_edge){to, needed, operation});
}

static bool has_two_sides(const struct group *group)
{
    return group->members.first_side < group->members.count;
}

static struct group *group_with(struct builder *b, uint64_t id)
{
    struct group *group = ht_map_get(&b->groups_by_id, id, 0);

    if (!group) {
        group = HT_NEW(struct group, 1);
        *group = (struct group){.id = id, .members = ht_members_of(b->graph->job, id)};
        for (size_t i = 0; has_two_sides(group) && i < group->members.first_side; i++)
            *ht_map_at(&group->first_side, (uint64_t)group->members.items[i], 0) = group;
        *ht_map_at(&b->groups_by_id, id, 0) = group;
        HT_PUSH(b->groups, group);
    }
    return group;
}

static int any_member(struct builder *b, const struct ht_operation *operation, int rank)
{
    struct group *group = group_with(b, operation->group);
    const struct ht_members *members = &group->members;
    bool second = ht_map_get(&group->first_side, (uint64_t)rank, 0) != NULL; /* the other side */

    if (!group->any[second]) {
        group->any[second] = add_vertex(b, (struct ht_vertex){.kind = HT_ANY_MEMBER,
                                                              .api = operation->api,
                                                              .group = group->id,
                                                              .partial = !members->count});
        for (size_t i = second ? members->first_side : 0; i < (second ? members->count : members->first_side);
             i++)
            add_edge(b, group->any[second], members->items[i], false, NULL);
    }
    return group->any[second];
}

static int collective_vertex(struct builder *b, const struct ht_operation *operation)
{
    int *index = ht_map_get(&b->collectives, operation->group, operation->number);

    if (!index) {
        index = HT_NEW(int, 1);
        *index = add_vertex(b, (struct ht_vertex){.kind = HT_COLLECTIVE,
                                                  .api = operation->api,
                                                  .name = operation->name,
                                                  .group = operation->group,
                                                  .number = operation->number,
                                                  .numbered = !operation->absent || operation->number});
        *ht_map_at(&b->collectives, operation->group, operation->number) = index;

        for (size_t i = 0; operation->absent && i < operation->absent->count; i++)
            add_edge(b, *index, operation->absent->items[i], true, NULL);
        if (!operation->absent) {
            struct group *group = group_with(b, operation->group);
            HT_PUSH(group->collectives, (struct collective){*index, operation});
        }
    }
    return *index;
}

/* With one candidate, there is no alternative. */
static void settle_needs(struct ht_vertex *vertex)
{
    for (size_t i = 0; i < vertex->edges.count; i++)
        if (vertex->partial || vertex->edges.items[i].to != vertex->edges.items[0].to)
            return;
    for (size_t i = 0; i < vertex->edges.count; i++)
        vertex->edges.items[i].needed = true;
}

/* Says whether some thread's wait may end though no rank makes a further call. */
static bool may_end(const struct ht_operations *operations)
{
    bool blocked = false;

    for (size_t i = 0; i < operations->count; i++) {
        const struct ht_operation *operation = &operations->items[i];
        bool last = i + 1 == operations->count || operation[1].thread != operation->thread;

        if (!operation->required && !ht_may_block(operation))
            return true;
        blocked |= ht_may_block(operation);
        if (last && !blocked)
            return true;
        blocked &= !last;
    }
    return false;
}

static bool holds_up(const struct ht_vertex *vertex, const struct ht_operation *operation)
{
    return vertex->waits == 1 && operation->required && ht_must_block(operation);
}

/* A wait does not tell which of its operations are complete. Those that cannot be are needed; failing that,
 * all are alternatives, as the waits of several threads are. */
static void connect_rank(struct builder *b, int rank)
{
    const struct ht_vertex own = *vertex_at(b, rank);
    bool held_up = false;

    for (size_t i = 0; i < own.operations.count; i++)
        held_up |= holds_up(&own, &own.operations.items[i]);
    for (size_t i = 0; i < own.operations.count; i++) {
        const struct ht_operation *operation = &own.operations.items[i];
        if (held_up && !ht_may_block(operation))
            continue;

        int to = operation->kind == HT_OP_COLLECTIVE ? collective_vertex(b, operation)
                 : operation->peer == HT_ANY         ? any_member(b, operation, rank)
                                                     : operation->peer;
        add_edge(b, rank, to, holds_up(&own, operation), operation);
    }
    vertex_at(b, rank)->may_end = may_end(&own.operations);
    settle_needs(vertex_at(b, rank));
}

/* Numbers wrap, and those of one group lie close together. */
static int32_t ahead(const struct collective *collective, uint32_t number)
{
    return (int32_t)(collective->operation->number - number);
}

static int by_number(const void *a, const void *b)
{
    return HT_COMPARE(ahead(a, ((const struct collective *)b)->operation->number), 0);
}

/* Returns the first collective that a member has not begun, or NULL. */
static const struct collective *first_missed(const struct group *group, uint32_t begun)
{
    size_t low = 0;
    size_t high = group->collectives.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ahead(&group->collectives.items[middle], begun) > 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low < group->collectives.count ? &group->collectives.items[low] : NULL;
}

/* Says whether nobody leaves a collective until all have come. */
static bool synchronizes(const struct group *group, const struct collective *collective)
{
    return collective->operation->needs == HT_NEEDS_ALL && !has_two_sides(group);
}

static bool needs_member(const struct group *group, const struct collective *collective, int member)
{
    return synchronizes(group, collective) ||
           (collective->operation->needs == HT_NEEDS_ROOT && collective->operation->peer == member);
}

/* A non-blocking collective advances only while its members are in the library. */
static void connect_idle_members(struct builder *b, const struct group *group,
                                 const struct collective *collective)
{
    if (vertex_at(b, collective->vertex)->edges.count || !collective->operation->request)
        return;
    vertex_at(b, collective->vertex)->partial = true;
    for (size_t i = 0; i < group->members.count; i++)
        if (vertex_at(b, group->members.items[i])->kind == HT_RANK_OUTSIDE)
            add_edge(b, collective->vertex, group->members.items[i], false, NULL);
}

/* Says whether a member whose collectives are not counted may well have begun the one in question. */
static bool may_have_begun(const struct builder *b, const struct ht_translator *api, int member)
{
    const struct ht_proc *process = b->graph->episode->ranks[member].process;
    const struct ht_vertex *vertex = vertex_at(b, member);

    if (vertex->kind == HT_RANK_FINALIZING)
        return api->counts_traffic(process) && !ht_exited_in_mpi(process);
    return vertex->kind == HT_RANK_WAITING || (vertex->kind == HT_RANK_OUTSIDE && vertex->counts &&
                                               api->counts_traffic(process)); /* it is past a limit */
}

static void connect_collectives(struct builder *b, struct group *group)
{
    const char *key = ht_sprintf("%" PRIx64, group->id);

    HT_SORT(group->collectives, by_number);
    const struct collective *first = group->collectives.items;
    if (!first)
        return;
    for (size_t i = 0; i < group->members.count; i++) {
        int member = group->members.items[i];
        int64_t begun = ht_collectives_begun(vertex_at(b, member), first->operation->api, key);
        const struct collective *missed = begun < 0 ? first : first_missed(group, (uint32_t)begun);

        if (begun < 0 && may_have_begun(b, first->operation->api, member))
            vertex_at(b, first->vertex)->partial = true;
        else if (missed)
            add_edge(b, missed->vertex, member, begun >= 0 && needs_member(group, missed, member), NULL);
    }
    connect_idle_members(b, group, first);
    for (const struct collective *each = first; each < first + group->collectives.count; each++) {
        if (each > first && vertex_at(b, each[-1].vertex)->edges.count)
            add_edge(b, each->vertex, each[-1].vertex, synchronizes(group, each), NULL);
        if (each->operation->needs != HT_NEEDS_NEIGHBOURS)
            settle_needs(vertex_at(b, each->vertex));
    }
}

static bool is_initializing(const struct builder *b, int rank)
{
    const struct ht_value *thread = vertex_at(b, rank)->thread;
    return ht_stage_of(ht_call_of(thread)) == HT_INITIALIZES &&
           !ht_sleeps_on_libc_lock(b->graph->job, thread);
}

static bool has_begun_init(const struct builder *b, int rank)
{
    const struct ht_view *view = &b->graph->episode->ranks[rank];
    const struct ht_event *init = ht_last_event(view->process, "mpi_init");
    bool later = init && view->snapshot && init->mono > view->snapshot->event->mono;

    return is_initializing(b, rank) || (init && !later);
}

static bool has_begun_finalize(const struct builder *b, int rank)
{
    return vertex_at(b, rank)->kind == HT_RANK_FINALIZING;
}

static void join_world(struct builder *b, int rank, int *vertex, const char *name,
                       bool (*has_begun)(const struct builder *, int))
{
    if (!*vertex) {
        *vertex = add_vertex(b, (struct ht_vertex){.kind = HT_COLLECTIVE, .name = name, .group = HT_WORLD});
        for (int other = 0; other < b->graph->job->size; other++)
            if (!has_begun(b, other))
                add_edge(b, *vertex, other, vertex_at(b, other)->kind != HT_RANK_UNSEEN, NULL);
    }
    add_edge(b, rank, *vertex, true, NULL);
}

void ht_connect_graph(struct ht_graph *graph)
{
    struct builder b = {.graph = graph};

    ht_match_messages(graph);
    for (int rank = 0; rank < graph->job->size; rank++) {
        enum ht_vertex_kind kind = vertex_at(&b, rank)->kind;
        const struct ht_value *call = ht_call_of(vertex_at(&b, rank)->thread);
        enum ht_stage stage = ht_stage_of(call);

        if (kind == HT_RANK_WAITING && stage == HT_INITIALIZES)
            join_world(&b, rank, &b.init, ht_translator_of(call)->initialize, has_begun_init);
        else if (kind == HT_RANK_WAITING)
            connect_rank(&b, rank);
        else if (kind == HT_RANK_FINALIZING && stage == HT_FINALIZES)
            join_world(&b, rank, &b.finalize, ht_translator_of(call)->finalize, has_begun_finalize);
    }
    for (size_t i = 0; i < b.groups.count; i++)
        connect_collectives(&b, b.groups.items[i]);
    ht_mark_stuck(graph);
}

struct ht_graph *ht_build_graph(const struct ht_job *job, const struct ht_episode *episode)
{
    struct ht_graph *graph = HT_NEW(struct ht_graph, 1);

    *graph = (struct ht_graph){.job = job, .episode = episode};
    /* Room that stays unused costs nothing, unlike a copy left behind by growing. */
    graph->vertices.capacity = 2 * (size_t)job->size;
    graph->vertices.items = HT_NEW(struct ht_vertex, graph->vertices.capacity);
    for (int rank = 0; rank < job->size; rank++)
        HT_PUSH(graph->vertices, ht_rank_vertex(job, episode, rank));
    for (const struct ht_translator *const *api = ht_translators; *api; api++)
        if ((*api)->add_queued)
            (*api)->add_queued(graph);
    ht_add_window_waits(graph);
    ht_connect_graph(graph);
    return graph;
}

const char *ht_vertex_text(const struct ht_graph *graph, int vertex)
{
    const struct ht_vertex *v = &graph->vertices.items[vertex];

    if (vertex < graph->job->size)
        return ht_sprintf("rank %d", vertex);
    if (v->kind == HT_ANY_MEMBER)
        return ht_sprintf("any rank%s", v->api->on_group(graph->job, v->group));
    if (!v->numbered)
        return ht_sprintf("%s%s", v->name, v->api ? v->api->on_group(graph->job, v->group) : "");
    return ht_sprintf("%s #%u%s", v->name, v->number, v->api->on_group(graph->job, v->group));
}
