/* The wrappers. They send nothing, and put no work on the GPU. */
#include "shim/api/nccl/calls.h"
#include "shim/api/nccl/queue.h"
#include "shim/api/nccl/types.h"
#include "shim/elf/bindings.h"
#include "shim/elf/real.h"
#include "shim/stack/python.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/enter.h"
#include "shim/watch/watchdog.h"

#include <errno.h>

struct open_call {
    enum ht_nccl_role role;
    const void *function;
    struct ht_call call;
    struct ht_nccl_arguments with;
    struct ht_scope scope;
    struct ht_nccl_comm *made;
};

static __thread unsigned open_groups;
static __thread bool inside; /* NCCL builds some of its calls on others */

static int64_t bytes_of(const struct ht_nccl_arguments *with)
{
    static const unsigned char sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1}; /* by ncclDataType_t */
    return with->type < HT_COUNT(sizes) ? (int64_t)(with->count * sizes[with->type]) : -1;
}

static void queue(const struct open_call *open, struct ht_nccl_comm *comm, uint32_t *count)
{
    bool on_host = open->role >= HT_NCCL_INIT;
    ht_nccl_queue((struct ht_nccl_operation){
        .comm = comm,
        .count = count,
        .id = open->call.id,
        .peer = on_host || open->role == HT_NCCL_COLLECTIVE ? -1 : open->with.peer,
        .bytes = on_host ? -1 : bytes_of(&open->with),
        .stream = open->with.stream,
        .on_host = on_host,
        .caller = open->call.caller,
        .python = ht_python_site(),
    });
}

static void add_comm(struct open_call *open, uint64_t seed)
{
    const struct ht_nccl_arguments *with = &open->with;
    if (with->out)
        open->made = ht_nccl_comm_add((struct ht_nccl_comm){.id = ht_hash(seed, with->name, with->name_size),
                                                            .out = with->out,
                                                            .size = with->size,
                                                            .rank = with->rank,
                                                            .made_by = open->call.id});
}

static void add_child(struct open_call *open, struct ht_nccl_comm *parent)
{
    uint64_t origin[] = {++parent->children, open->with.count};
    add_comm(open, ht_hash(parent->id, origin, sizeof origin));
}

static void add_local_ranks(const struct open_call *open)
{
    int64_t moment[] = {ht_now_us(), ht_identity.pid, ht_identity.launch.rank};
    void **handles = open->with.out;

    for (int rank = 0; rank < open->with.size; rank++)
        ht_nccl_comm_add((struct ht_nccl_comm){.id = ht_hash(HT_HASH_SEED, moment, sizeof moment),
                                               .handle = handles[rank],
                                               .size = open->with.size,
                                               .rank = rank,
                                               .made_by = open->call.id});
}

static void record(struct open_call *open)
{
    enum ht_nccl_role role = open->role;
    struct ht_nccl_comm *comm =
        ht_nccl_comm_of(open->with.comm, role <= HT_NCCL_SPLIT ? open->function : NULL);
    uint32_t *count = comm ? &comm->collectives : NULL;

    if (comm && (role == HT_NCCL_SEND || role == HT_NCCL_RECEIVE))
        count = ht_nccl_messages(comm, open->with.peer, role == HT_NCCL_RECEIVE);
    if (count && role <= HT_NCCL_SPLIT)
        queue(open, comm, count);
    if (comm && (role == HT_NCCL_SPLIT || role == HT_NCCL_SHRINK))
        add_child(open, comm);
    if (role == HT_NCCL_INIT)
        add_comm(open, HT_HASH_SEED);
    if (role == HT_NCCL_INIT && open->made)
        queue(open, open->made, NULL);
    if (comm && (role == HT_NCCL_DESTROY || role == HT_NCCL_ABORT))
        HT_STORE(comm->destroyed, true);
}

static void before(struct open_call *open)
{
    int saved = errno;

    /* An abort lets every wait for that communicator end, and the evidence with it. */
    if (open->role == HT_NCCL_ABORT)
        ht_watchdog_give_up();
    record(open);
    if (open->role == HT_NCCL_GROUP_START)
        open_groups++;
    else if (open->role >= HT_NCCL_GROUP_END && open_groups)
        open_groups--;
    if (!open_groups)
        ht_nccl_queue_advance(open->role == HT_NCCL_GROUP_DROP ? HT_NCCL_WITHDRAWN : HT_NCCL_ISSUING);
    inside = true;
    errno = saved;
}

static ncclResult_t after(const struct open_call *open, ncclResult_t result)
{
    bool failed = result != HT_NCCL_SUCCESS && result != HT_NCCL_IN_PROGRESS;

    inside = false;
    if (!open_groups)
        ht_nccl_queue_advance(failed ? HT_NCCL_WITHDRAWN : result ? HT_NCCL_ISSUED : HT_NCCL_DONE);
    if (open->made && failed)
        HT_STORE(open->made->destroyed, true);
    else if (open->made && (open->role == HT_NCCL_INIT || (!open_groups && !result)))
        HT_STORE(open->made->handle, *(void **)open->with.out);
    if (open->role == HT_NCCL_INIT_ALL && !failed)
        add_local_ranks(open);
    if (failed)
        ht_count_exactly(open->call.id, true);
    else
        ht_count(open->call.id);
    ht_close(open->scope, open->role != HT_NCCL_ABORT);
    return result;
}

static bool recognize(const void *function, const char *name)
{
    return ht_real_belongs_to(function, name, "libnccl", "ncclGetUniqueId");
}

/* Watchdogs such as PyTorch's ask for a communicator's state all the time, which is neither work nor a wait.
 * So that call is recorded only afterwards, and only if the communicator was not ready. */
#define HT_CALL(symbol, class, manner, call_role, parameters, arguments, ...)              \
    HT_EXPORT ncclResult_t symbol parameters;                                              \
    ncclResult_t symbol parameters                                                         \
    {                                                                                      \
        static struct ht_real bindings;                                                    \
        const void *caller = __builtin_return_address(0);                                  \
        const struct ht_binding *binding = ht_binding_of(&bindings, caller);               \
        if (!binding && !(binding = ht_bind(&bindings, #symbol, NULL, recognize, caller))) \
            return HT_NCCL_INTERNAL_ERROR;                                                 \
        ncclResult_t(*real) parameters = binding->function;                                \
        if (!binding->recognized || inside)                                                \
            return real arguments;                                                         \
        struct open_call open = {                                                          \
            HT_NCCL_##call_role, real, {.id = HT_CALL_##symbol}, .with = {__VA_ARGS__}};   \
        if (open.role == HT_NCCL_POLL) {                                                   \
            ncclResult_t result = real arguments;                                          \
            if (result == HT_NCCL_SUCCESS && *open.with.state == HT_NCCL_IN_PROGRESS)      \
                ht_close(HT_OPEN(&open.call), false);                                      \
            return result;                                                                 \
        }                                                                                  \
        if (!(open.scope = HT_OPEN(&open.call)).slot)                                      \
            return real arguments;                                                         \
        before(&open);                                                                     \
        return after(&open, real arguments);                                               \
    }
#include "shim/api/nccl/calls.def"
