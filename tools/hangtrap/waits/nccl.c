#include "tools/hangtrap/waits/nccl.h"

#include "tools/hangtrap/waits/streams.h"

#include <string.h>

/* What NCCL's buffers take of one rank's data by default, for each channel. */
#define BUFFER_BYTES (4 << 20)

/* The columns of an operation in the log. */
enum column { NAME, COMM, MEMBER, NUMBER, PEER, BYTES, STREAM, BATCH, SITE, STATE };

struct member {
    int rank;
    const struct ht_value *counts; /* NULL if no rank is known to be this member */
};

struct comm {
    int64_t size, known;
    struct member *members;
};

struct reader {
    struct ht_graph *graph;
    struct ht_map comms;    /* by id */
    struct ht_map numbers;  /* a rank's own struct member, by id and rank */
    struct ht_map meetings; /* by id and what they are */
};

static int64_t size_of(const struct ht_job *job, uint64_t group)
{
    int64_t size = ht_int(ht_definition(job, "comm", group), "size", 0);
    return size > 0 && size <= HT_RANK_LIMIT ? size : 0;
}

/* A rank that has exited left its counts behind. */
static const struct ht_value *state_of(const struct ht_view *view)
{
    const struct ht_event *left = ht_last_event(view->process, "nccl_exit");
    const struct ht_value *state = view->snapshot ? ht_get(view->snapshot->event->record, "nccl") : NULL;
    return state || !left ? state : left->record;
}

static void read_comms(struct reader *r, int rank)
{
    const struct ht_value *all = ht_get(state_of(&r->graph->episode->ranks[rank]), "comms");

    for (size_t i = 0; i < ht_length(all); i++) {
        uint64_t id = ht_hex(ht_at(all, i), "id");
        int64_t size = size_of(r->graph->job, id), number = ht_int(ht_at(all, i), "rank", -1);
        if (number < 0 || number >= size)
            continue;
        struct comm *comm = ht_map_get(&r->comms, id, 0);
        if (!comm) {
            comm = *ht_map_at(&r->comms, id, 0) = HT_NEW(struct comm, 1);
            *comm = (struct comm){.size = size, .members = HT_NEW(struct member, (size_t)size)};
        }
        comm->known += !comm->members[number].counts;
        comm->members[number] = (struct member){rank, ht_at(all, i)};
        *ht_map_at(&r->numbers, id, (uint64_t)rank) = &comm->members[number];
    }
}

/* The ranks that have not joined a communicator are those of the job that have not, if they are as many.
 * Failing that, those among them that wait for nothing may be. */
static void find_unjoined(const struct reader *r, uint64_t id, const struct comm *comm,
                          struct ht_meeting *meeting)
{
    struct ht_ranks others = {0}, free = {0};
    size_t missing = (size_t)(comm->size - comm->known);

    for (int rank = 0; missing && rank < r->graph->job->size; rank++) {
        if (ht_map_get(&r->numbers, id, (uint64_t)rank))
            continue;
        if (ht_flag(state_of(&r->graph->episode->ranks[rank]), "cut"))
            return;
        ht_ranks_add(&others, rank);
        if (r->graph->vertices.items[rank].kind == HT_RANK_OUTSIDE &&
            !ht_gpu_waiter(r->graph->episode, rank, false))
            ht_ranks_add(&free, rank);
    }
    if (others.count == missing || free.count == missing)
        meeting->behind = others.count == missing ? others : free;
    else
        meeting->unidentified = true;
}

/* Counts wrap, and those of two members lie close together. */
static bool is_behind(int64_t count, uint32_t number)
{
    return (int32_t)((uint32_t)count - number) < 0;
}

static int64_t count_for(const struct ht_value *runs, int64_t peer)
{
    for (size_t i = 0; i < ht_length(runs); i++) {
        const struct ht_value *run = ht_at(runs, i);
        if (ht_int(ht_at(run, 0), NULL, 0) <= peer && peer <= ht_int(ht_at(run, 1), NULL, -1))
            return ht_int(ht_at(run, 2), NULL, 0);
    }
    return 0;
}

/* A member whose counts are unknown is not taken to be behind. */
static void find_behind(const struct reader *r, const struct comm *comm, const struct ht_operation *operation,
                        int64_t own, int64_t peer, struct ht_meeting *meeting)
{
    if (ht_is_message(operation)) {
        const struct ht_value *runs =
            ht_get(comm->members[peer].counts, operation->kind == HT_OP_SEND ? "received" : "sent");
        if (is_behind(count_for(runs, own), operation->number))
            ht_ranks_add(&meeting->behind, operation->peer);
    } else if (operation->number == 0) {
        find_unjoined(r, operation->group, comm, meeting);
    } else {
        for (const struct member *member = comm->members; member < comm->members + comm->size; member++)
            if (member->counts && is_behind(ht_int(member->counts, "collectives", 0), operation->number))
                HT_PUSH(meeting->behind, member->rank);
        ht_ranks_settle(&meeting->behind);
    }
}

static struct ht_meeting *meeting_for(struct reader *r, const struct comm *comm,
                                      const struct ht_operation *operation, int64_t own, int64_t peer)
{
    bool sends = operation->kind == HT_OP_SEND;
    int64_t what[] = {operation->number, -1, -1};

    if (ht_is_message(operation)) {
        what[1] = sends ? own : peer;
        what[2] = sends ? peer : own;
    }
    void **place = ht_map_at(&r->meetings, operation->group, (uintptr_t)ht_intern(what, sizeof what));
    if (!*place)
        find_behind(r, comm, operation, own, peer, *place = HT_NEW(struct ht_meeting, 1));
    return *place;
}

static int64_t column(const struct ht_value *row, enum column which)
{
    return ht_int(ht_at(row, which), NULL, -1);
}

/* Other names are the same operation. */
static const char *usual_name(const char *name)
{
    return strcmp(name, "ncclBcast") == 0 ? ht_intern_string("ncclBroadcast") : name;
}

static bool only_gives(const struct ht_operation *operation, bool is_root)
{
    if (strcmp(operation->name, "ncclBroadcast") == 0 || strcmp(operation->name, "ncclScatter") == 0)
        return is_root;
    return operation->kind == HT_OP_SEND ||
           (operation->kind == HT_OP_COLLECTIVE && operation->peer >= 0 && !is_root);
}

/* Returns false for an operation that the logs do not place. */
static bool read_operation(struct reader *r, const struct ht_value *definition, const struct ht_value *row,
                           struct ht_queued *queued)
{
    const char *name = usual_name(ht_string(ht_at(row, NAME), NULL)),
               *state = ht_string(ht_at(row, STATE), NULL);
    uint64_t id = ht_hex(ht_at(row, COMM), NULL);
    const struct comm *comm = ht_map_get(&r->comms, id, 0);
    const struct member *self = ht_map_get(&r->numbers, id, (uint64_t)queued->rank);
    int64_t peer = column(row, PEER);

    if (!self || peer >= comm->size || (peer >= 0 && !comm->members[peer].counts))
        return false;
    int64_t own = column(row, MEMBER) >= 0 ? column(row, MEMBER) : self - comm->members;
    queued->operation = (struct ht_operation){
        .kind = strcmp(name, "ncclSend") == 0   ? HT_OP_SEND
                : strcmp(name, "ncclRecv") == 0 ? HT_OP_RECEIVE
                                                : HT_OP_COLLECTIVE,
        .peer = peer < 0 ? HT_NOBODY : comm->members[peer].rank,
        .group = id,
        .bytes = column(row, BYTES),
        .tag = HT_NOBODY,
        .number = (uint32_t)column(row, NUMBER),
        .name = name,
        .api = &ht_nccl_translator,
        .site = ht_at(ht_get(definition, "sites"), (size_t)column(row, SITE)),
    };
    if (ht_is_message(&queued->operation) && peer < 0)
        return false;
    queued->meeting = meeting_for(r, comm, &queued->operation, own, peer);
    queued->stream =
        column(row, STREAM) < HT_MAX_STREAMS && column(row, STREAM) >= 0 ? (int)column(row, STREAM) : -1;
    queued->batch = column(row, BATCH);
    queued->held = strcmp(state, "held") == 0;
    bool returned = strcmp(state, "issued") == 0;
    /* NCCL drops a collective that has no data. */
    queued->done = strcmp(state, "done") == 0 || (returned && queued->operation.bytes == 0);
    queued->may_finish_alone =
        returned && only_gives(&queued->operation, peer == own) && queued->operation.bytes <= BUFFER_BYTES;
    return true;
}

static bool differ(const struct ht_operation *a, const struct ht_operation *b)
{
    return a->kind == HT_OP_COLLECTIVE && a->number &&
           (a->name != b->name || a->peer != b->peer || a->bytes != b->bytes);
}

static struct ht_queue read_queue(struct reader *r, int rank)
{
    const struct ht_value *state = state_of(&r->graph->episode->ranks[rank]);
    const struct ht_value *definition = ht_definition(r->graph->job, "nccl_queue", ht_hex(state, "queue"));
    const struct ht_value *rows = ht_get(definition, "operations");
    struct ht_queue queue = {0};

    for (size_t i = 0; i < ht_length(rows); i++) {
        struct ht_queued queued = {.rank = rank};
        if (read_operation(r, definition, ht_at(rows, i), &queued))
            HT_PUSH(queue, queued);
    }
    for (struct ht_queued *each = queue.items; each < queue.items + queue.count; each++) {
        HT_PUSH(each->meeting->parts, each);
        each->meeting->differs |= differ(&each->operation, &each->meeting->parts.items[0]->operation);
    }
    return queue;
}

static void add_queued(struct ht_graph *graph)
{
    struct reader r = {.graph = graph};

    for (int rank = 0; rank < graph->job->size; rank++)
        read_comms(&r, rank);
    if (r.comms.count == 0)
        return;
    struct ht_queue *queues = HT_NEW(struct ht_queue, (size_t)graph->job->size);
    for (int rank = 0; rank < graph->job->size; rank++) {
        struct ht_vertex *vertex = &graph->vertices.items[rank];
        queues[rank] = read_queue(&r, rank);
        for (size_t i = 0; i < queues[rank].count; i++)
            HT_PUSH(vertex->queued, queues[rank].items[i].operation);
        const struct ht_proc *process = graph->episode->ranks[rank].process;
        if (vertex->kind == HT_RANK_UNSEEN && ht_last_event(process, "nccl_exit") && !process->fault)
            vertex->kind = HT_RANK_FINALIZING;
    }
    ht_add_queued_waits(graph, queues);
}

static const char *on_group(const struct ht_job *job, uint64_t group)
{
    const struct ht_values *all = ht_definitions_of(job, "comm");
    int64_t size = size_of(job, group);
    size_t as_large = 0;

    for (size_t i = 0; i < all->count; i++)
        as_large += ht_int(all->items[i], "size", 0) == size &&
                    ht_starts_with(ht_string(all->items[i], "made_by"), "nccl");
    if (size == job->size && as_large == 1)
        return "";
    return ht_sprintf(" on communicator %04x (%s)", (unsigned)(group >> 48), ht_plural((size_t)size, "rank"));
}

const struct ht_translator ht_nccl_translator = {
    .name = "NCCL",
    .add_queued = add_queued,
    .on_group = on_group,
    .prefix = "nccl",
    .cycle_advice =
        {
            [HT_OP_SEND] =
                "put each rank's ncclSend and ncclRecv between ncclGroupStart and ncclGroupEnd (in PyTorch, "
                "batch_isend_irecv), or let one side receive first.",
            [HT_OP_RECEIVE] =
                "put each rank's ncclRecv and ncclSend between ncclGroupStart and ncclGroupEnd (in PyTorch, "
                "batch_isend_irecv), or let one side send first.",
            [HT_OP_COLLECTIVE] =
                "queue the collectives of these communicators in the same order on every rank.",
        },
};
