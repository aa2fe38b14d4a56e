/* Turns the raw arguments of MPI calls into what hangtrap-log(5) specifies, from the shim's tables alone. */
#include "shim/api/mpi/describe.h"

#include "shim/api/mpi/datatypes.h"
#include "shim/api/mpi/events.h"
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/locks.h"
#include "shim/api/mpi/requests.h"
#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/log/log.h"

enum {
    LISTED_REQUESTS = 64,
    MAX_LISTED_REQUESTS = 128, /* past the first limit, only one for each further peer */
    MAX_EXAMINED_REQUESTS = 65536,
    LISTED_RECEIVES = 32,
    DEFINITION_BYTES = 12288,
};

/* A call that is open has a live communicator; a request's or a past call's may have been freed since. */
enum age { OPEN, PENDING, PAST };

static void define_comm(const struct ht_mpi_comm *comm)
{
    char buffer[DEFINITION_BYTES];
    struct ht_text json = HT_TEXT(buffer);
    bool inter = comm->local->hash != comm->peers->hash;
    bool local_first = comm->local->runs[0].first <= comm->peers->runs[0].first;

    ht_log_begin_definition(&json, "comm");
    ht_json_int(&json, "size", comm->local->size + (inter ? comm->peers->size : 0));
    ht_json_string(&json, "made_by", ht_call_info(comm->made_by)->name);
    ht_mpi_json_members(&json, "members", local_first ? comm->local : comm->peers);
    if (inter)
        ht_mpi_json_members(&json, "others", local_first ? comm->peers : comm->local);
    ht_log_define_as(&json, comm->id);
}

static void add_peer(struct ht_text *json, const char *key, const struct ht_mpi_comm *comm, int rank)
{
    rank = ht_mpi_peer_of(comm, rank);
    if (rank != HT_MPI_NOBODY)
        ht_json_int(json, key, rank);
}

static void add_peers(struct ht_text *json, const struct ht_mpi_row *row,
                      const struct ht_mpi_arguments *arguments, const struct ht_mpi_comm *comm)
{
    ht_json_hex(json, "comm", comm->id);
    if (ht_mpi_is_numbered(row->kind) && !HT_LOAD(ht_mpi_lost_track))
        ht_json_int(json, "number", arguments->number);
    if (ht_mpi_is_one_sided(row->kind) && !row->peer)
        ht_json_int(json, "target", HT_MPI_ANYONE);
    if (row->peer) {
        const char *key = row->kind == HT_MPI_COLLECTIVE   ? "root"
                          : ht_mpi_is_one_sided(row->kind) ? "target"
                          : ht_mpi_sends(row->kind)        ? "to"
                                                           : "from";
        add_peer(json, key, comm, arguments->peer);
    }
    if (row->kind == HT_MPI_EXCHANGE)
        add_peer(json, "from", comm, arguments->source);
}

static void add_operation(struct ht_text *json, unsigned id, const struct ht_mpi_arguments *arguments,
                          enum age age)
{
    const struct ht_mpi_row *row = ht_mpi_row_of(id);
    struct ht_mpi_comm comm;

    if (row->comm && ht_mpi_comm_read(ht_mpi_comm_place(arguments->comm), &comm) &&
        !(comm.freed && age == OPEN)) {
        add_peers(json, row, arguments, &comm);
        if (age != PAST && comm.id != HT_MPI_WORLD_ID)
            define_comm(&comm);
    }
    if (row->kind == HT_MPI_LOCK)
        ht_json_bool(json, "exclusive", row->tag && ht_mpi_is_exclusive(arguments->tag));
    else if (row->tag)
        ht_json_int(json, row->kind == HT_MPI_ABORT ? "code" : "tag", arguments->tag);
    if (row->kind == HT_MPI_EXCHANGE)
        ht_json_int(json, "recv_tag", arguments->source_tag);
    if (row->datatype) {
        int64_t size = ht_mpi_datatype_size(arguments->datatype), bytes;
        if (size && !__builtin_mul_overflow(size, arguments->count, &bytes))
            ht_json_int(json, "bytes", bytes);
        else
            ht_json_int(json, "count", arguments->count);
    }
}

struct listing {
    struct ht_text *json;
    int64_t listed, unknown;
    uint64_t peers[MAX_LISTED_REQUESTS];
};

static uint64_t peer_key(const struct ht_mpi_request *request)
{
    bool sends = ht_mpi_sends(ht_mpi_row_of(request->id)->kind);
    return ht_mpi_channel_key(request->arguments.comm, request->arguments.peer, sends);
}

static bool has_room(const struct listing *listing, const struct ht_mpi_request *request)
{
    for (int64_t i = 0; listing->listed >= LISTED_REQUESTS && i < listing->listed; i++)
        if (listing->peers[i] == peer_key(request))
            return false;
    return listing->listed < MAX_LISTED_REQUESTS;
}

static void add_later(struct ht_text *json, const char *key, const struct ht_mpi_request *request,
                      enum ht_mpi_direction direction)
{
    const struct ht_mpi_channel *channel = ht_mpi_request_channel(request, direction);

    if (channel && channel->tallies[direction].count != request->numbers[direction])
        ht_json_int(json, key, (uint32_t)(channel->tallies[direction].count - request->numbers[direction]));
}

static void list_request(struct listing *listing, uint32_t handle)
{
    struct ht_mpi_request request;

    if (ht_mpi_request_is_done(handle))
        return;
    bool known = !HT_LOAD(ht_mpi_lost_track) && ht_mpi_request_read(handle, &request);
    if (known && ht_mpi_request_is_unstarted(&request))
        return;
    if (!known || !has_room(listing, &request)) {
        listing->unknown++;
        return;
    }
    ht_json_object(listing->json, NULL);
    ht_json_string(listing->json, "name", ht_call_info(request.id)->name);
    add_operation(listing->json, request.id, &request.arguments, PENDING);
    add_later(listing->json, "later", &request, HT_MPI_OUT);
    add_later(listing->json, ht_mpi_row_of(request.id)->kind == HT_MPI_EXCHANGE ? "recv_later" : "later",
              &request, HT_MPI_IN);
    ht_json_end_object(listing->json);
    listing->peers[listing->listed++] = peer_key(&request);
}

static void list_array(struct listing *listing, uintptr_t address, int64_t count)
{
    uint32_t words[128];
    int64_t stride = (int64_t)(ht_mpi.handle_size / sizeof words[0]),
            most = (int64_t)HT_COUNT(words) / stride;
    int64_t done = 0;

    while (done < count && done < MAX_EXAMINED_REQUESTS) {
        int64_t chunk = count - done < most ? count - done : most;
        if (!ht_peek(address + (size_t)done * ht_mpi.handle_size, words, (size_t)chunk * ht_mpi.handle_size))
            break;
        for (int64_t i = 0; i < chunk; i++)
            list_request(listing, words[i * stride]);
        done += chunk;
    }
    if (done < count)
        listing->unknown += count - done;
}

/* What else a loop tests, beside the call in hand. */
struct other_tests {
    struct other_test {
        uint32_t id, key;
    } items[1 << HT_TEST_BITS];
    unsigned count;
    bool more; /* some keep displacing each other */
};

static struct other_tests other_tests_of(const struct ht_call *call, const struct ht_slot *slot,
                                         uint32_t made)
{
    uint32_t own = ht_mpi_test_key(*ht_mpi_row_of(call->id), (const struct ht_mpi_arguments *)call->arg);
    const struct ht_tests *tests = &slot->tests;
    struct other_tests others = {.more = slot->polls - tests->displaced_at < made / 2};

    for (size_t i = 0; i < HT_COUNT(tests->keys); i++)
        if (tests->ids[i] && tests->keys[i] != own && slot->polls - tests->used_at[i] < made)
            others.items[others.count++] = (struct other_test){tests->ids[i], tests->keys[i]};
    return others;
}

static void add_requests(struct ht_text *json, const struct ht_mpi_row *row,
                         const struct ht_mpi_arguments *arguments, const struct other_tests *others)
{
    struct listing listing = {.json = json, .unknown = others->more};

    ht_json_array(json, "requests");
    if (row->count)
        list_array(&listing, arguments->requests, arguments->count);
    else
        list_request(&listing, (uint32_t)arguments->requests);
    for (const struct other_test *test = others->items; test < others->items + others->count; test++) {
        if (ht_mpi_row_of(test->id)->request && !ht_mpi_row_of(test->id)->count)
            list_request(&listing, test->key);
        else
            listing.unknown++;
    }
    ht_json_end_array(json);
    if (listing.unknown)
        ht_json_int(json, "unknown", listing.unknown);
}

static void describe(struct ht_text *json, const struct ht_call *call, bool open,
                     const struct other_tests *others)
{
    const struct ht_mpi_arguments *arguments = (const struct ht_mpi_arguments *)call->arg;
    const struct ht_mpi_row *row = ht_mpi_row_of(call->id);
    bool test = ht_call_info(call->id)->manner == HT_MANNER_TEST;

    if (HT_LOAD(ht_mpi.flavour) == HT_MPI_UNKNOWN)
        return;
    if (row->kind != HT_MPI_WAIT && row->kind != HT_MPI_STATUS) {
        add_operation(json, call->id, arguments, open || test ? OPEN : PAST);
        if (others->count || others->more)
            ht_json_int(json, "unknown", others->count + others->more);
    } else if ((open || test) && arguments->requests) {
        add_requests(json, row, arguments, others);
    }
}

void ht_mpi_describe(struct ht_text *json, const struct ht_call *call, bool open)
{
    describe(json, call, open, &(struct other_tests){.count = 0});
}

void ht_mpi_describe_loop(struct ht_text *json, const struct ht_call *call, const struct ht_loop *loop)
{
    struct other_tests others = other_tests_of(call, loop->slot, loop->tests);
    describe(json, call, true, &others);
}

static void add_past(struct ht_text *json, unsigned id, const struct ht_mpi_arguments *arguments)
{
    ht_json_object(json, NULL);
    ht_json_string(json, "name", ht_call_info(id)->name);
    add_operation(json, id, arguments, PAST);
    ht_json_end_object(json);
}

void ht_mpi_json_send(struct ht_text *json, const struct ht_call *call)
{
    if (ht_mpi.flavour != HT_MPI_UNKNOWN && ht_mpi_sends(ht_mpi_row_of(call->id)->kind))
        add_past(json, call->id, (const struct ht_mpi_arguments *)call->arg);
}

/* A wait that fails has already freed its requests, so the last receive of each channel stands for them. */
static void add_last_receives(struct ht_text *json)
{
    for (size_t i = 0, listed = 0; i < HT_COUNT(ht_mpi_requests) && listed < LISTED_RECEIVES; i++) {
        struct ht_mpi_request request = ht_mpi_requests[i];
        const struct ht_mpi_channel *channel = ht_mpi_request_channel(&request, HT_MPI_IN);

        if (channel && channel->tallies[HT_MPI_IN].count == request.numbers[HT_MPI_IN]) {
            add_past(json, request.id, &request.arguments);
            listed++;
        }
    }
}

void ht_mpi_json_receives(struct ht_text *json, const struct ht_call *call)
{
    const struct ht_mpi_row *row = ht_mpi_row_of(call->id);
    const struct ht_mpi_exchange *exchange = (const struct ht_mpi_exchange *)call->arg;

    ht_json_array(json, "receives");
    if (row->kind == HT_MPI_WAIT)
        add_last_receives(json);
    if (row->kind == HT_MPI_EXCHANGE && !row->request)
        add_past(json, HT_CALL_MPI_Recv,
                 &(struct ht_mpi_arguments){.comm = exchange->arguments.comm,
                                            .peer = exchange->arguments.source,
                                            .tag = exchange->arguments.source_tag,
                                            .count = exchange->count,
                                            .datatype = exchange->datatype});
    ht_json_end_array(json);
}
