#include "tools/hangtrap/waits/graph.h"

#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/search.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A collective that some rank waits in. */
struct meeting {
    int vertex, root;
    uint32_t number;
    bool synchronizes; /* nobody leaves it until all have come */
};

/* A communicator that some rank waits on. */
struct comm {
    uint64_t id;
    struct ht_members members;
    HT_LIST(struct meeting) meetings;
    int any[2];                /* the vertices for any member of its first or second group, or 0 */
    struct ht_map first_group; /* of an intercommunicator */
};

struct builder {
    struct ht_graph *graph;
    HT_LIST(struct comm *) comms;
    struct ht_map comms_by_id, meetings;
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

static struct comm *comm_with(struct builder *b, uint64_t id)
{
    struct comm *comm = ht_map_get(&b->comms_by_id, id, 0);

    if (!comm) {
        comm = HT_NEW(struct comm, 1);
        *comm = (struct comm){.id = id, .members = ht_members_of(b->graph->job, id)};
        for (size_t i = 0; comm->members.first_group < comm->members.count && i < comm->members.first_group;
             i++)
            *ht_map_at(&comm->first_group, (uint64_t)comm->members.items[i], 0) = comm;
        *ht_map_at(&b->comms_by_id, id, 0) = comm;
        HT_PUSH(b->comms, comm);
    }
    return comm;
}

static int any_member(struct builder *b, const struct ht_operation *operation, int rank)
{
    struct comm *comm = comm_with(b, operation->comm);
    const struct ht_members *members = &comm->members;
    bool second = ht_map_get(&comm->first_group, (uint64_t)rank, 0) != NULL; /* the other side */

    if (!comm->any[second]) {
        comm->any[second] = add_vertex(
            b, (struct ht_vertex){.kind = HT_ANY_MEMBER, .comm = comm->id, .partial = !members->count});
        for (size_t i = second ? members->first_group : 0;
             i < (second ? members->count : members->first_group); i++)
            add_edge(b, comm->any[second], members->items[i], false, NULL);
    }
    return comm->any[second];
}

static bool has_word(const char *name, const char *const *words)
{
    for (; *words; words++)
        if (strcasestr(name, *words))
            return true;
    return false;
}

static int meeting_vertex(struct builder *b, const struct ht_operation *operation)
{
    /* In these a member needs only some of the others. In the first two it always needs the root. */
    static const char *const from_root[] = {"bcast", "scatter", NULL};
    static const char *const partly[] = {"neighbor", "scan", "reduce_scatter", NULL};
    int *index = ht_map_get(&b->meetings, operation->comm, operation->number);

    if (!index) {
        index = HT_NEW(int, 1);
        *index = add_vertex(b, (struct ht_vertex){.kind = HT_COLLECTIVE,
                                                  .name = operation->name,
                                                  .comm = operation->comm,
                                                  .number = operation->number});
        *ht_map_at(&b->meetings, operation->comm, operation->number) = index;

        struct comm *comm = comm_with(b, operation->comm);
        bool one_group = comm->members.first_group == comm->members.count;
        HT_PUSH(comm->meetings,
                (struct meeting){
                    .vertex = *index,
                    .root = has_word(operation->name, from_root) ? operation->peer : HT_NOBODY,
                    .number = operation->number,
                    .synchronizes =
                        operation->peer == HT_NOBODY && !has_word(operation->name, partly) && one_group,
                });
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

/* MPI does not tell which requests of an MPI_Waitall, or which half of an MPI_Sendrecv, are complete. So
 * these are alternatives, just as those of MPI_Waitany are, and as the waits of several threads are. */
static void connect_rank(struct builder *b, int rank)
{
    struct ht_operations operations = vertex_at(b, rank)->operations;

    for (size_t i = 0; i < operations.count; i++) {
        const struct ht_operation *operation = &operations.items[i];
        int to = operation->direction == HT_MEETS ? meeting_vertex(b, operation)
                 : operation->peer == HT_ANY      ? any_member(b, operation, rank)
                                                  : operation->peer;
        add_edge(b, rank, to, false, operation);
    }
    settle_needs(vertex_at(b, rank));
}

static void mark_matches(const struct builder *b, int rank)
{
    const struct ht_operations *own = &vertex_at(b, rank)->operations;

    for (struct ht_operation *send = own->items; send && send < own->items + own->count; send++) {
        if (send->direction != HT_SENDS)
            continue;
        const struct ht_operations *other = &vertex_at(b, send->peer)->operations;
        for (size_t i = 0; i < other->count; i++)
            if (ht_would_match(&other->items[i], rank, send))
                send->matched = other->items[i].matched = true;
    }
}

/* Numbers wrap, and those on one communicator lie close together. */
static int32_t ahead(uint32_t number, uint32_t other)
{
    return (int32_t)(number - other);
}

static int by_number(const void *a, const void *b)
{
    return HT_COMPARE(ahead(((const struct meeting *)a)->number, ((const struct meeting *)b)->number), 0);
}

/* Returns the first meeting that a member has not begun, or NULL. */
static const struct meeting *first_missed(const struct comm *comm, uint32_t begun)
{
    size_t low = 0;
    size_t high = comm->meetings.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ahead(comm->meetings.items[middle].number, begun) > 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low < comm->meetings.count ? &comm->meetings.items[low] : NULL;
}

/* A non-blocking collective advances only while its members are in MPI. */
static void connect_idle_members(struct builder *b, const struct comm *comm, int vertex)
{
    const char *name = vertex_at(b, vertex)->name;

    if (vertex_at(b, vertex)->edges.count || !ht_starts_with(name, "MPI_I") ||
        ht_starts_with(name, "MPI_Inter"))
        return;
    vertex_at(b, vertex)->partial = true;
    for (size_t i = 0; i < comm->members.count; i++)
        if (vertex_at(b, comm->members.items[i])->kind == HT_RANK_OUTSIDE)
            add_edge(b, vertex, comm->members.items[i], false, NULL);
}

static void connect_meetings(struct builder *b, struct comm *comm)
{
    const char *key = ht_sprintf("%" PRIx64, comm->id);

    HT_SORT(comm->meetings, by_number);
    const struct meeting *first = comm->meetings.items;
    if (!first)
        return;
    for (size_t i = 0; i < comm->members.count; i++) {
        int member = comm->members.items[i];
        int64_t begun = ht_collectives_begun(&b->graph->episode->ranks[member], key);
        const struct meeting *missed = begun < 0 ? first : first_missed(comm, (uint32_t)begun);

        if (begun < 0 && vertex_at(b, member)->kind == HT_RANK_WAITING)
            vertex_at(b, first->vertex)->partial = true; /* it may well be in this very collective */
        else if (missed)
            add_edge(b, missed->vertex, member,
                     begun >= 0 && (missed->synchronizes || missed->root == member), NULL);
    }
    connect_idle_members(b, comm, first->vertex);
    for (const struct meeting *meeting = first; meeting < first + comm->meetings.count; meeting++) {
        if (meeting > first && vertex_at(b, meeting[-1].vertex)->edges.count)
            add_edge(b, meeting->vertex, meeting[-1].vertex, meeting->synchronizes, NULL);
        if (meeting->synchronizes || !strcasestr(vertex_at(b, meeting->vertex)->name, "neighbor"))
            settle_needs(vertex_at(b, meeting->vertex));
    }
}

static bool is_initializing(const struct builder *b, int rank)
{
    return ht_starts_with(ht_string(ht_call_of(vertex_at(b, rank)->thread), "name"), "MPI_Init");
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

/* MPI_Init and MPI_Finalize wait for every rank, in all MPIs that have been tried. */
static void join_world(struct builder *b, int rank, int *vertex, const char *name,
                       bool (*has_begun)(const struct builder *, int))
{
    if (!*vertex) {
        *vertex = add_vertex(b, (struct ht_vertex){.kind = HT_COLLECTIVE, .name = name, .comm = HT_WORLD});
        for (int other = 0; other < b->graph->job->size; other++)
            if (!has_begun(b, other))
                add_edge(b, *vertex, other, vertex_at(b, other)->kind != HT_RANK_UNSEEN, NULL);
    }
    add_edge(b, rank, *vertex, true, NULL);
}

struct ht_graph *ht_build_graph(const struct ht_job *job, const struct ht_episode *episode)
{
    struct builder b = {.graph = HT_NEW(struct ht_graph, 1)};

    *b.graph = (struct ht_graph){.job = job, .episode = episode};
    for (int rank = 0; rank < job->size; rank++)
        add_vertex(&b, ht_rank_vertex(job, episode, rank));
    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_vertex *vertex = vertex_at(&b, rank);

        mark_matches(&b, rank);
        if (vertex->kind == HT_RANK_WAITING && is_initializing(&b, rank))
            join_world(&b, rank, &b.init, "MPI_Init", has_begun_init);
        else if (vertex->kind == HT_RANK_WAITING)
            connect_rank(&b, rank);
        else if (vertex->kind == HT_RANK_FINALIZING &&
                 ht_is(ht_call_of(vertex->thread), "name", "MPI_Finalize"))
            join_world(&b, rank, &b.finalize, "MPI_Finalize", has_begun_finalize);
    }
    for (size_t i = 0; i < b.comms.count; i++)
        connect_meetings(&b, b.comms.items[i]);
    ht_mark_stuck(b.graph);
    return b.graph;
}

const struct ht_graph *ht_graph_of(struct ht_case *c)
{
    if (!c->graph)
        c->graph = ht_build_graph(c->job, c->episode);
    return c->graph;
}

const char *ht_vertex_text(const struct ht_graph *graph, int vertex)
{
    const struct ht_vertex *v = &graph->vertices.items[vertex];

    if (vertex < graph->job->size)
        return ht_sprintf("rank %d", vertex);
    if (v->kind == HT_ANY_MEMBER)
        return ht_sprintf("any rank%s", ht_on_comm(graph->job, v->comm));
    if (!v->number && (strcmp(v->name, "MPI_Init") == 0 || strcmp(v->name, "MPI_Finalize") == 0))
        return v->name;
    return ht_sprintf("%s #%u%s", v->name, v->number, ht_on_comm(graph->job, v->comm));
}
