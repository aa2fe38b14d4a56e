/* Every argument of the calls in calls.def is an integer or a pointer, so a word for each serves every ABI:
 * `a` holds them by position, from 1. Given a constant row, the steps shrink to the few stores that it needs.
 */
#include "shim/api/mpi/wrappers.h"

#include "shim/api/mpi/datatypes.h"
#include "shim/api/mpi/errors.h"
#include "shim/api/mpi/events.h"
#include "shim/api/mpi/exit.h"
#include "shim/api/mpi/history.h"
#include "shim/api/mpi/leaks.h"
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/locks.h"
#include "shim/api/mpi/requests.h"
#include "shim/watch/wrapper.h"

#define STEP static inline __attribute__((always_inline))

__thread struct ht_mpi_next ht_mpi_next;

/* What a wrapper knows when it is compiled. */
struct shape {
    unsigned id;
    bool test, large;
    struct ht_mpi_row row;
};

/* A null pointer is for MPI to complain about. */
STEP uint32_t low_half_at(uintptr_t address)
{
    return HT_LIKELY(address) ? *(const uint32_t *)address : 0;
}

/* Testing a null request always succeeds, which in a loop over an array would hide that nothing is achieved.
 */
STEP bool tests_null_request(struct shape shape, const uintptr_t *a)
{
    return shape.test && shape.row.kind == HT_MPI_WAIT && !shape.row.count &&
           low_half_at(a[shape.row.request]) == ht_mpi.null_request;
}

STEP int64_t count_at(struct shape shape, const uintptr_t *a, unsigned position)
{
    return shape.large ? (int64_t)a[position] : (int32_t)a[position];
}

/* The root of a gather gives the size of one member's part as it receives; that of a scatter, as it sends. */
STEP unsigned count_at_root(struct shape shape)
{
    bool differs = shape.id == HT_CALL_MPI_Gather || shape.id == HT_CALL_MPI_Igather ||
                   shape.id == HT_CALL_MPI_Scatter || shape.id == HT_CALL_MPI_Iscatter;
    return differs ? 7 - shape.row.count : 0;
}

/* MPI forbids two threads to begin a collective on one communicator at once. */
STEP void count_collective(struct ht_mpi_arguments *arguments, struct shape shape, const uintptr_t *a)
{
    struct ht_mpi_comm *comm = ht_mpi_comm_place(arguments->comm);
    uint32_t number = comm->next, at = number % HT_MPI_HISTORY;
    unsigned count = count_at_root(shape);

    if (count && arguments->peer == comm->rank) {
        arguments->count = count_at(shape, a, count);
        arguments->datatype = (uint32_t)a[count + 1];
    }
    comm->ids[at] = shape.id;
    if (shape.row.peer)
        comm->roots[at] = arguments->peer;
    if (shape.row.count) {
        comm->counts[at] = arguments->count;
        comm->datatypes[at] = arguments->datatype;
    }
    HT_PUBLISH();
    comm->next = number + 1;
    arguments->number = number;
}

STEP void note_test(struct ht_tests *tests, uint32_t polls, unsigned id, uint32_t key)
{
    uint32_t index = ht_mpi_hash(key, HT_TEST_BITS);

    tests->used_at[index] = polls;
    if (tests->keys[index] != key) {
        tests->keys[index] = key;
        tests->ids[index] = id;
        tests->displaced_at = polls;
    }
}

/* Before the call is published. */
STEP void record(struct ht_mpi_arguments *arguments, struct shape shape, const uintptr_t *a)
{
    const struct ht_mpi_row row = shape.row;

    if (row.comm)
        arguments->comm = row.kind == HT_MPI_CLOSE ? low_half_at(a[row.comm]) : (uint32_t)a[row.comm];
    if (row.peer)
        arguments->peer = (int32_t)a[row.peer];
    if (row.tag)
        arguments->tag = (int32_t)a[row.tag];
    if (row.count)
        arguments->count = count_at(shape, a, row.count);
    if (row.datatype)
        arguments->datatype = (uint32_t)a[row.datatype];
    if (row.kind == HT_MPI_EXCHANGE) {
        arguments->source = (int32_t)a[row.comm - 2];
        arguments->source_tag = (int32_t)a[row.comm - 1];
    }
    if (row.kind == HT_MPI_EXCHANGE && !row.request) {
        unsigned count = shape.id == HT_CALL_MPI_Sendrecv ? row.comm - 4 : row.count;
        ((struct ht_mpi_exchange *)arguments)->count = count_at(shape, a, count);
        ((struct ht_mpi_exchange *)arguments)->datatype = (uint32_t)a[count + 1];
    }

    /* Fortran's bindings pass a temporary, which is gone when the watchdog looks between two tests. */
    if (row.kind == HT_MPI_WAIT)
        arguments->requests = row.count ? a[row.request] : low_half_at(a[row.request]);
    if (row.kind == HT_MPI_STATUS)
        arguments->requests = (uint32_t)a[row.request];
    if (row.kind == HT_MPI_START)
        arguments->requests = ht_mpi_requests_sum(a[row.request], row.count ? (int)a[row.count] : 1);
    if (ht_mpi_is_numbered(row.kind))
        count_collective(arguments, shape, a);
}

/* Returns the kind of handle that a call makes or frees, or HT_MPI_HANDLES. */
STEP enum ht_mpi_handle handle_of(struct shape shape)
{
    if (shape.row.kind == HT_MPI_COMMIT || shape.row.kind == HT_MPI_FREE_TYPE)
        return HT_MPI_DATATYPE;
    if (shape.id >= HT_CALL_MPI_Win_create && shape.id <= HT_CALL_MPI_Win_free)
        return HT_MPI_WINDOW;
    return shape.id >= HT_CALL_MPI_Comm_dup && shape.id <= HT_CALL_MPI_Comm_disconnect ? HT_MPI_COMMUNICATOR
                                                                                       : HT_MPI_HANDLES;
}

STEP bool frees_handle(struct shape shape)
{
    return shape.row.kind == HT_MPI_FREE_COMM || shape.row.kind == HT_MPI_FREE_TYPE ||
           shape.id == HT_CALL_MPI_Win_free;
}

/* Once it is open, before MPI has it. */
STEP void before(struct ht_slot *slot, const struct ht_mpi_arguments *arguments, struct shape shape,
                 const uintptr_t *a)
{
    if (shape.test)
        note_test(&slot->tests, slot->polls, shape.id, ht_mpi_test_key(shape.row, arguments));
    if (shape.row.kind == HT_MPI_FINALIZE)
        ht_mpi_finalizing(slot);
    if (shape.row.kind == HT_MPI_FREE_COMM || shape.row.kind == HT_MPI_CLOSE)
        ht_mpi_history_forget_comm(low_half_at(a[shape.row.out]));
    if (frees_handle(shape))
        ht_mpi_handle_freed(handle_of(shape), low_half_at(a[1]));
    if (shape.row.kind == HT_MPI_FREE_COMM)
        ht_mpi_comm_freed(low_half_at(a[shape.row.out]));
    if (shape.row.kind == HT_MPI_FREE_TYPE) {
        ht_mpi_history_forget_datatype(low_half_at(a[shape.row.out]));
        ht_mpi_datatype_freed(low_half_at(a[shape.row.out]));
    }
}

static __attribute__((noinline)) struct ht_mpi_request *claim_request(uint32_t key)
{
    if (HT_LOAD(ht_mpi_requests_displaced))
        ht_mpi_request_overflowed(key, ht_next_call(ht_self));
    return ht_mpi_request_claim(key);
}

STEP void keep_request(uint32_t handle, struct shape shape, const struct ht_mpi_arguments *arguments)
{
    uint32_t key = ht_mpi_request_key(handle);
    struct ht_mpi_request *request = ht_mpi_request_place(key);

    if (!HT_LIKELY(request->key == key))
        request = claim_request(key);
    request->id = shape.id;
    request->arguments = *arguments;
    if (ht_mpi_is_persistent(shape.row.kind))
        request->numbers[HT_MPI_OUT] = request->numbers[HT_MPI_IN] = 0;
    else
        ht_mpi_count_messages(shape.row.kind, arguments, request->numbers);
}

/* When it has returned MPI_SUCCESS and, if it is a test, has found something. */
STEP void after(struct ht_call *call, struct shape shape, const uintptr_t *a)
{
    const struct ht_mpi_row row = shape.row;
    struct ht_mpi_arguments *arguments = (struct ht_mpi_arguments *)call->arg;

    if (shape.test && row.request)
        arguments->requests = 0;
    if (row.kind >= HT_MPI_DUP && row.kind <= HT_MPI_FOREIGN)
        ht_mpi_comm_made(call, row.kind, a[row.out]);
    if (row.kind == HT_MPI_COLLECTIVE && !row.request)
        ht_mpi_count_site(call);
    if (row.kind == HT_MPI_CLOSE)
        ht_mpi_comm_freed(arguments->comm);
    if (row.kind == HT_MPI_LOCK)
        ht_mpi_locked(call, !row.peer);
    if (row.kind == HT_MPI_UNLOCK)
        ht_mpi_unlocked(call, !row.peer);
    if (handle_of(shape) != HT_MPI_HANDLES && !frees_handle(shape))
        ht_mpi_handle_made(handle_of(shape), low_half_at(a[row.out]), call);
    if (row.kind == HT_MPI_COMMIT)
        ht_mpi_datatype_committed(a[row.out]);
    if (shape.id == HT_CALL_MPI_Session_init)
        ht_mpi_exit_note_session();
    if (row.kind == HT_MPI_INIT)
        ht_mpi_initialized(true);
    if (row.kind == HT_MPI_START)
        ht_mpi_requests_started(a[row.request], row.count ? (int)arguments->count : 1,
                                (uint32_t)arguments->requests);
    if (row.kind == HT_MPI_CANCEL)
        ht_mpi_request_cancelled(low_half_at(a[row.request]));
    if (ht_mpi_makes_request(row))
        keep_request(*(const uint32_t *)a[row.request], shape, arguments);
}

STEP int finish(struct ht_slot *slot, struct ht_call *call, struct shape shape, const uintptr_t *a,
                int result)
{
    if (shape.test && result == HT_MPI_SUCCESS && *(const int *)a[shape.row.out] <= 0) {
        ht_leave_in_vain(slot);
        return result;
    }
    /* A receive that fails, as for a message that is too long, has taken that message all the same. */
    if (!shape.row.request)
        ht_mpi_count_messages(shape.row.kind, (const struct ht_mpi_arguments *)call->arg, (uint32_t[2]){0});
    if (HT_LIKELY(result == HT_MPI_SUCCESS))
        after(call, shape, a);
    else
        result = ht_mpi_call_failed(result);
    ht_leave(slot);
    return result;
}

#define CALL_NEXT(arity) ((int (*)(HT_MPI_PARAMETERS(arity)))ht_mpi_next.function)(HT_MPI_ARGUMENTS(arity))

#define WRAPPER(symbol, id, test, large, arity, ...)                  \
    static int wrap_##symbol(HT_MPI_PARAMETERS(arity))                \
    {                                                                 \
        const struct shape shape = {id, test, large, __VA_ARGS__};    \
        const uintptr_t a[] = {0, HT_MPI_ARGUMENTS(arity)};           \
        if (tests_null_request(shape, a))                             \
            return CALL_NEXT(arity);                                  \
        struct ht_slot *slot = ht_self;                               \
        struct ht_call *call = ht_next_call(slot);                    \
        record((struct ht_mpi_arguments *)call->arg, shape, a);       \
        HT_ENTER(slot, call, id);                                     \
        before(slot, (struct ht_mpi_arguments *)call->arg, shape, a); \
        return finish(slot, call, shape, a, CALL_NEXT(arity));        \
    }

#define HT_CALL(name, class, manner, kind, arity, large, ...)                         \
    WRAPPER(name, HT_CALL_##name, HT_MANNER_##manner == HT_MANNER_TEST, false, arity, \
            HT_MPI_ROW(kind, arity, large, __VA_ARGS__))                              \
    HT_MPI_IF_##large(                                                                \
        WRAPPER(name##_c, HT_CALL_##name, false, true, arity, HT_MPI_ROW(kind, arity, large, __VA_ARGS__)))
#include "shim/api/mpi/calls.def"
#undef HT_CALL

void *const ht_mpi_wrappers[HT_MPI_SYMBOLS / 2] = {
#define HT_CALL(name, class, manner, kind, arity, large, ...) \
    [HT_MPI_SYMBOL(name) / 2] = wrap_##name, HT_MPI_IF_##large(wrap_##name##_c, )
#include "shim/api/mpi/calls.def"
#undef HT_CALL
};

/* Such a structure comes back in the registers of an integer result and of a floating-point one. */
struct any_result {
    uintptr_t word;
    double number;
};

/* A function with fewer parameters ignores the rest. A test counts as progress, since its flag is not read.
 */
static struct any_result wrap_any(HT_MPI_PARAMETERS(16), HT_EIGHT(double number))
{
    __typeof__(wrap_any) *function = ht_mpi_next.function;
    struct ht_call call = {.id = ht_mpi_id_of(ht_mpi_next.symbol)};
    struct ht_scope scope = HT_OPEN(&call);
    unsigned kind = ht_mpi_row_of(call.id)->kind;

    if (kind == HT_MPI_FINALIZE)
        ht_mpi_finalizing(scope.slot);
    struct any_result result = function(HT_MPI_ARGUMENTS(16), HT_EIGHT(number));
    if (kind == HT_MPI_INIT && (int)result.word == HT_MPI_SUCCESS)
        ht_mpi_initialized(false);
    ht_close(scope, true);
    return result;
}

void *const ht_mpi_timing_wrapper = wrap_any;
