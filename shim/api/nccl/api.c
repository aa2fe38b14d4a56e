/* The descriptor, and what a snapshot says of NCCL; hangtrap-log(5) has the format. */
#include "common/logformat.h"
#include "shim/api/nccl/calls.h"
#include "shim/api/nccl/queue.h"
#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/stack/stack.h"
#include "shim/state/process.h"
#include "shim/watch/watchdog.h"

#define PROCESS_BYTES 7680
#define MAX_SITES 96

static void define_comm(const struct ht_nccl_comm *comm)
{
    char buffer[256];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin_definition(&json, "comm");
    ht_json_int(&json, "size", comm->size);
    ht_json_string(&json, "made_by", ht_call_info(comm->made_by)->name);
    ht_log_define_as(&json, comm->id);
}

/* Writes [first peer, last peer, count] for each run of peers with one count that is not 0. */
static void add_counts(struct ht_text *json, const char *key, const uint32_t *counts, int size)
{
    ht_json_array(json, key);
    for (int first = 0, last; first < size; first = last + 1) {
        for (last = first; last + 1 < size && counts[last + 1] == counts[first];)
            last++;
        if (!counts[first])
            continue;
        ht_json_array(json, NULL);
        ht_json_int(json, NULL, first);
        ht_json_int(json, NULL, last);
        ht_json_int(json, NULL, counts[first]);
        ht_json_end_array(json);
    }
    ht_json_end_array(json);
}

static void add_comm(struct ht_text *json, const struct ht_nccl_comm *comm)
{
    const uint32_t *messages = HT_LOAD(comm->messages);

    ht_json_object(json, NULL);
    ht_json_hex(json, "id", comm->id);
    if (HT_LOAD(comm->size)) {
        ht_json_int(json, "rank", comm->rank);
        define_comm(comm);
    }
    ht_json_int(json, "collectives", comm->collectives);
    if (messages) {
        add_counts(json, "sent", messages, comm->size);
        add_counts(json, "received", messages + comm->size, comm->size);
    }
    ht_json_end_object(json);
}

/* Lists the live communicators, and then the others, while there is room. */
static void add_comms(struct ht_text *json)
{
    size_t limit = json->length + PROCESS_BYTES;
    const struct ht_nccl_comm *comm;
    bool whole = !ht_nccl_comms_are_cut();

    ht_json_array(json, "comms");
    for (int destroyed = 0; destroyed < 2 && !json->overflow; destroyed++) {
        for (unsigned age = 0; (comm = ht_nccl_comm_at(age)); age++) {
            size_t before = json->length;
            if (HT_LOAD(comm->id) && comm->destroyed == destroyed)
                add_comm(json, comm);
            if (json->overflow || json->length > limit) {
                ht_json_rewind(json, before);
                whole = false;
            }
        }
    }
    ht_json_end_array(json);
    if (!whole)
        ht_json_bool(json, "cut", true);
}

/* Numbers pairs of words in the order of their first use, so that like ranks share one definition. */
struct numbering {
    uint64_t keys[MAX_SITES][2];
    int count;
};

/* Returns -1 if there is no room. */
static int number_of(struct numbering *numbering, uint64_t first, uint64_t second)
{
    for (int i = 0; i < numbering->count; i++)
        if (numbering->keys[i][0] == first && numbering->keys[i][1] == second)
            return i;
    if (numbering->count == MAX_SITES)
        return -1;
    numbering->keys[numbering->count][0] = first;
    numbering->keys[numbering->count][1] = second;
    return numbering->count++;
}

static uint64_t define_queue(void)
{
    static const char *const states[] = {"held", "issuing", "issued", "done"};
    static struct ht_nccl_operation copies[HT_NCCL_QUEUE];
    static char buffer[HT_RECORD_MAX];
    struct ht_text json = HT_TEXT(buffer);
    struct numbering streams = {.count = 0}, sites = {.count = 0};
    unsigned count = ht_nccl_queue_read(copies);

    ht_log_begin_definition(&json, "nccl_queue");
    ht_json_array(&json, "operations");
    for (const struct ht_nccl_operation *each = copies; each < copies + count; each++) {
        ht_json_array(&json, NULL);
        ht_json_string(&json, NULL, ht_call_info(each->id)->name);
        ht_json_hex(&json, NULL, each->comm->id);
        ht_json_int(&json, NULL, each->comm->made_by == HT_CALL_ncclCommInitAll ? each->comm->rank : -1);
        ht_json_int(&json, NULL, each->number);
        ht_json_int(&json, NULL, each->peer);
        ht_json_int(&json, NULL, each->bytes);
        ht_json_int(&json, NULL, each->on_host ? -1 : number_of(&streams, (uintptr_t)each->stream, 0));
        ht_json_int(&json, NULL, (int64_t)(each->batch - copies->batch));
        ht_json_int(&json, NULL, number_of(&sites, each->caller, each->python));
        ht_json_string(&json, NULL, states[each->state]);
        ht_json_end_array(&json);
    }
    ht_json_end_array(&json);
    ht_json_array(&json, "sites");
    for (int i = 0; i < sites.count; i++) {
        ht_json_object(&json, NULL);
        ht_json_caller(&json, "at", sites.keys[i][0]);
        if (sites.keys[i][1])
            ht_json_hex(&json, "python", sites.keys[i][1]);
        ht_json_end_object(&json);
    }
    ht_json_end_array(&json);
    return ht_log_define(&json);
}

static void describe_process(struct ht_text *json)
{
    if (!ht_nccl_comm_at(0))
        return;
    ht_json_object(json, "nccl");
    ht_json_hex(json, "queue", define_queue()); /* first, so that the counts cover all of it */
    add_comms(json);
    ht_json_end_object(json);
}

/* Others may still wait for this rank. After a failure its queue may tell why, which only the watchdog may
 * read. */
static void log_exit(void *failed)
{
    static char buffer[PROCESS_BYTES + 512];
    static bool logged;

    if (!ht_nccl_comm_at(0) || !ht_process_is_watched() || HT_SWAP(logged, true))
        return;
    struct ht_text json = HT_TEXT(buffer);
    ht_log_begin(&json, "nccl_exit");
    if (failed)
        ht_json_hex(&json, "queue", define_queue());
    add_comms(&json);
    ht_log_event(&json);
}

static void at_crash(void)
{
    log_exit("crashed");
}

static void at_exit(int code)
{
    if (code && ht_nccl_comm_at(0) && ht_process_is_watched())
        ht_watchdog_delegate(log_exit, "failed");
    log_exit(NULL);
}

static const struct ht_call_info calls[] = {
#define HT_CALL(name, class, manner, ...) HT_CALL_INFO(name, class, manner)
#include "shim/api/nccl/calls.def"
#undef HT_CALL
};

static const char *const libraries[] = {"libnccl", NULL};

const struct ht_api ht_nccl_api = {
    .name = "nccl",
    .calls = calls,
    .first_id = HT_NCCL_BEFORE_FIRST_ID + 1,
    .call_count = HT_COUNT(calls),
    .describe_process = describe_process,
    .libraries = libraries,
    .rank_libraries = libraries,
    .symbols = (const char *const[]){"nccl", NULL},
    .at_crash = at_crash,
    .at_exit = at_exit,
    .at_fork = ht_nccl_comms_forget,
};
