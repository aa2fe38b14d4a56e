#include "tools/hangtrap/waits/mpi.h"

#include "tools/hangtrap/model/phrase.h"

#include <string.h>

/* MPI's names are regular: MPI_Bcast, MPI_Ibcast and MPI_Bcast_init share a word. */
#define HAS_WORD(name, ...) has_word(name, (const char *const[]){__VA_ARGS__, NULL})

static bool has_word(const char *name, const char *const *words)
{
    for (; *words; words++)
        if (strcasestr(name, *words))
            return true;
    return false;
}

/* Returns a rank, HT_ANY, HT_NOBODY if there is none, or less than that if the log is damaged. */
static int peer_of(const struct ht_job *job, const struct ht_value *arguments, const char *key)
{
    int64_t peer = ht_int(arguments, key, HT_NOBODY);
    return peer >= HT_NOBODY && peer < job->size ? (int)peer : HT_NOBODY - 1;
}

static struct ht_operation as_collective(struct ht_operation operation, uint32_t number, int root)
{
    operation.kind = HT_OP_COLLECTIVE;
    operation.number = number;
    operation.peer = root < 0 ? HT_NOBODY : root;
    if (HAS_WORD(operation.name, "neighbor", "_File_")) /* the file system may be all that it waits for */
        operation.needs = HT_NEEDS_NEIGHBOURS;
    else if (root >= 0 && HAS_WORD(operation.name, "bcast", "scatter"))
        operation.needs = HT_NEEDS_ROOT;
    else if (root >= 0 || HAS_WORD(operation.name, "scan", "reduce_scatter"))
        operation.needs = HT_NEEDS_SOME;
    return operation;
}

static struct ht_operation as_receive(struct ht_operation operation, int from,
                                      const struct ht_value *arguments)
{
    operation.kind = HT_OP_RECEIVE;
    operation.peer = from;
    operation.probe = HAS_WORD(operation.name, "probe");
    if (ht_get(arguments, "recv_tag")) {
        operation.tag = (int)ht_int(arguments, "recv_tag", HT_ANY);
        operation.later = (uint32_t)ht_int(arguments, "recv_later", 0);
        operation.bytes = -1; /* the size of an exchange is that of its send */
    }
    return operation;
}

static struct ht_operation as_send(struct ht_operation operation, int to)
{
    operation.kind = HT_OP_SEND;
    operation.peer = to;
    operation.mode = HAS_WORD(operation.name, "bsend")   ? HT_BUFFERED
                     : HAS_WORD(operation.name, "ssend") ? HT_SYNCHRONOUS
                                                         : HT_STANDARD;
    return operation;
}

/* Returns false if the arguments do not tell what the call or request waits for. */
static bool add_one(struct ht_operations *operations, const struct ht_job *job, struct ht_operation operation,
                    const struct ht_value *arguments)
{
    int to = peer_of(job, arguments, "to");
    int from = peer_of(job, arguments, "from");

    operation.group = ht_hex(arguments, "comm");
    operation.tag = (int)ht_int(arguments, "tag", HT_ANY);
    operation.bytes = ht_int(arguments, "bytes", -1);
    operation.later = (uint32_t)ht_int(arguments, "later", 0);
    if (!operation.group || to < HT_NOBODY || from < HT_NOBODY)
        return false;
    if (ht_get(arguments, "number")) {
        HT_PUSH(*operations, as_collective(operation, (uint32_t)ht_int(arguments, "number", 0),
                                           peer_of(job, arguments, "root")));
        return true;
    }
    if (from != HT_NOBODY)
        HT_PUSH(*operations, as_receive(operation, from, arguments));
    if (to >= 0)
        HT_PUSH(*operations, as_send(operation, to));
    return ht_get(arguments, "tag") != NULL; /* with no peer it is MPI_PROC_NULL's, and complete */
}

static enum ht_coverage translate(struct ht_operations *operations, const struct ht_job *job,
                                  const struct ht_value *call, const struct ht_value *thread)
{
    const struct ht_value *arguments = ht_get(call, "args");
    const struct ht_value *requests = ht_get(arguments, "requests");
    struct ht_operation operation = {
        .name = ht_string(call, "name"), .api = &ht_mpi_translator, .call = call, .thread = thread};
    bool cut = ht_int(arguments, "unknown", 0) != 0;
    bool whole = true;

    /* A loop of tests lists what its other tests ask for as well, and may end with any of them. */
    if (requests) {
        operation.request = true;
        operation.required = HAS_WORD(operation.name, "all");
    } else {
        operation.required = !cut;
        whole = add_one(operations, job, operation, arguments ? arguments : call);
    }
    for (size_t i = 0; i < ht_length(requests); i++) {
        struct ht_operation request = operation;
        request.name = ht_string(ht_at(requests, i), "name");
        request.required |= ht_length(requests) == 1 && !cut;
        whole = add_one(operations, job, request, ht_at(requests, i)) && whole;
    }
    return cut ? HT_CUT : whole ? HT_WHOLE : HT_PARTIAL;
}

/* Both wait for every rank, in all MPIs that have been tried. */
static enum ht_stage stage_of(const struct ht_value *call)
{
    if (ht_starts_with(ht_string(call, "name"), "MPI_Init"))
        return HT_INITIALIZES;
    return ht_is(call, "name", "MPI_Finalize") ? HT_FINALIZES : HT_RUNS;
}

static const char *on_group(const struct ht_job *job, uint64_t group)
{
    const struct ht_value *definition = ht_definition(job, "comm", group);

    if (group == HT_WORLD)
        return "";
    if (!definition)
        return " on a communicator other than MPI_COMM_WORLD";
    if (ht_is(definition, "made_by", "MPI_Init"))
        return " on MPI_COMM_SELF";

    const char *maker = ht_string(definition, "made_by"),
               *size = ht_plural((size_t)ht_int(definition, "size", 0), "rank");
    if (HAS_WORD(maker, "_File_", "_Win_"))
        return ht_sprintf(" on a %s of %s", HAS_WORD(maker, "_File_") ? "file" : "window", size);
    return ht_sprintf(" on a%s of %s from %s",
                      ht_get(definition, "others") ? "n intercommunicator" : " communicator", size, maker);
}

static bool counts_traffic(const struct ht_proc *process)
{
    const struct ht_event *init = ht_last_event(process, "mpi_init");
    return init && ht_flag(init->record, "counts");
}

static bool is_test(const struct ht_value *call)
{
    return HAS_WORD(ht_string(call, "name"), "test", "iprobe", "improbe", "get_status");
}

/* Programs that ask for no level, and so get MPI_THREAD_SINGLE, often call from threads all the same. */
static bool excludes_threads(const struct ht_proc *process)
{
    enum { FUNNELED = 1, SERIALIZED = 2 };
    const struct ht_event *init = ht_last_event(process, "mpi_init");
    int64_t level = init ? ht_int(init->record, "thread_level", 0) : 0;

    return level == FUNNELED || level == SERIALIZED;
}

static const char *advice_for(const struct ht_value *call)
{
    const char *name = ht_string(call, "name");

    if (HAS_WORD(name, "detach"))
        return "check that every buffered send has its receive, which it waits for";
    if (HAS_WORD(name, "Win_start", "Win_complete"))
        return "check that every target in MPI_Win_start's group calls MPI_Win_post";
    if (HAS_WORD(name, "Win_wait", "Win_test"))
        return "check that every rank in MPI_Win_post's group calls MPI_Win_start and MPI_Win_complete";
    if (HAS_WORD(name, "gatherv", "scatterv", "alltoallv", "alltoallw"))
        return "check that each sender and its receiver give it the same count";
    return NULL;
}

const struct ht_translator ht_mpi_translator = {
    .name = "MPI",
    .class = "mpi",
    .translate = translate,
    .stage_of = stage_of,
    .initialize = "MPI_Init",
    .finalize = "MPI_Finalize",
    .on_group = on_group,
    .collectives_key = "collectives",
    .traffic_key = "traffic",
    .prefix = "MPI_",
    .counts_traffic = counts_traffic,
    .is_test = is_test,
    .excludes_threads = excludes_threads,
    .advice_for = advice_for,
    .cycle_advice =
        {
            [HT_OP_SEND] = "use MPI_Sendrecv, or post MPI_Irecv before sending: a send may block until its "
                           "receive is posted.",
            [HT_OP_RECEIVE] = "check the tags and peers; if they are right, let one rank send first, or use "
                              "MPI_Sendrecv.",
            [HT_OP_COLLECTIVE] = "call the collectives of these communicators in the same order on every "
                                 "rank.",
        },
};
