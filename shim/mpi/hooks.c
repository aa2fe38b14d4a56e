/* The wrappers of MPI calls, made from common/calls_mpi.def. Every argument of these calls is an integer or
 * a pointer, so passing each as a word serves every ABI. A row is a constant in its wrapper, and the inline
 * functions below shrink to the few stores that it needs. On x86-64, fast_x86_64.S stands in front of them.
 */
#include "shim/log.h"
#include "shim/mpi/datatypes.h"
#include "shim/mpi/events.h"
#include "shim/mpi/fast.h"
#include "shim/mpi/library.h"
#include "shim/mpi/requests.h"
#include "shim/process.h"
#include "shim/slot.h"
#include "shim/system.h"

#include <errno.h>

#define INLINE static inline __attribute__((always_inline))

enum { ERROR_OTHER = 16 }; /* an error class in every MPI */

static int missing(void)
{
    return ERROR_OTHER;
}

/* Does what a wrapper cannot do on its hot path. Returns the function that the call is to go to: the wrapper
 * again, or the real one. */
static __attribute__((noinline)) void *prepare(unsigned symbol, void *wrapper)
{
    if (!HT_LOAD(ht_mpi_real[symbol].found)) {
        int saved = errno;
        void *real = ht_mpi_resolve(symbol);
        if (!real && ht_process_start())
            ht_warn("no-mpi",
                    "%s was called, but no library that is loaded defines it; link the program with MPI",
                    ht_call_info(HT_MPI_FIRST_ID + symbol / HT_MPI_VARIANTS)->name);
        errno = saved;
        return real ? wrapper : (void *)missing;
    }

    /* The wrapper's frame is not below the open call's, if there is one: longjmp or an exception left that.
     */
    if (ht_slot_acquire(ht_self->anchor.frame) && ht_is_idle(ht_self))
        return wrapper;
    HT_STORE(ht_mpi_lost_track, true);
    return ht_mpi_real[symbol].function;
}

/* A null pointer is for MPI to complain about. */
INLINE uint32_t handle_at(uintptr_t address)
{
    return HT_LIKELY(address) ? *(const uint32_t *)address : 0;
}

INLINE void count_collective(volatile struct ht_mpi_arguments *arguments, unsigned id, uint32_t handle,
                             uint32_t root)
{
    struct ht_mpi_comm *comm = ht_mpi_comm_place(handle);
    uint32_t number = comm->begun + 1;

    /* MPI forbids two threads to begin collectives on one communicator at once. */
    comm->history[number % HT_MPI_HISTORY] = root << HT_MPI_ID_BITS | id;
    HT_PUBLISH();
    comm->begun = number;
    arguments->number = number;
}

/* The stores are volatile because packing them into vectors takes more instructions. */
INLINE void record(volatile struct ht_mpi_arguments *arguments, unsigned id, struct ht_mpi_row row,
                   bool large, const uintptr_t *a)
{
    if (row.comm)
        arguments->comm = (uint32_t)a[row.comm];
    if (row.peer)
        arguments->peer = (int32_t)a[row.peer];
    if (row.tag)
        arguments->tag = (int32_t)a[row.tag];
    if (row.count)
        arguments->count = large ? (int64_t)a[row.count] : (int32_t)a[row.count];
    if (row.datatype)
        arguments->datatype = (uint32_t)a[row.datatype];
    if (row.kind == HT_MPI_EXCHANGE) {
        arguments->source = (int32_t)a[row.comm - 2];
        arguments->source_tag = (int32_t)a[row.comm - 1];
    }

    /* Fortran's bindings pass a temporary, which is gone when the watchdog looks between two tests. */
    if (row.kind == HT_MPI_WAIT)
        arguments->requests = row.count ? a[row.request] : handle_at(a[row.request]);
    if (row.kind == HT_MPI_STATUS)
        arguments->requests = (uint32_t)a[row.request];
    if (ht_mpi_is_numbered(row.kind))
        count_collective(arguments, id, (uint32_t)a[row.comm], (uint32_t)a[row.peer]);
}

/* Testing a null request always succeeds, which in a loop over an array would hide that nothing is achieved.
 */
INLINE bool tests_null_request(struct ht_mpi_row row, bool test, const uintptr_t *a)
{
    return test && row.kind == HT_MPI_WAIT && !row.count && handle_at(a[row.request]) == ht_mpi.null_request;
}

INLINE void before(struct ht_slot *slot, struct ht_mpi_row row, const uintptr_t *a)
{
    if (row.kind == HT_MPI_FINALIZE)
        ht_mpi_finalizing(slot);
    if (row.kind == HT_MPI_FREE_COMM)
        ht_mpi_comm_freed(handle_at(a[row.out]));
    if (row.kind == HT_MPI_FREE_TYPE)
        ht_mpi_datatype_freed(handle_at(a[row.out]));
}

INLINE int succeed(struct ht_slot *slot)
{
    ht_leave(slot);
    return HT_MPI_SUCCESS;
}

static __attribute__((noinline)) int fail(int result)
{
    ht_leave(ht_self);
    return result;
}

INLINE int keep_request(struct ht_slot *slot, struct ht_mpi_request *request, unsigned id)
{
    request->id = id;
    request->arguments = *(const struct ht_mpi_arguments *)ht_next_call(slot)->arg;
    return succeed(slot);
}

int ht_mpi_keep_new_request(uint32_t handle);
__attribute__((noinline)) int ht_mpi_keep_new_request(uint32_t handle)
{
    return keep_request(ht_self, ht_mpi_request_claim(handle), ht_self->id);
}

INLINE int after(unsigned id, struct ht_mpi_row row, bool test, uintptr_t request_at, uintptr_t out,
                 int result)
{
    bool makes_request = row.request && row.kind != HT_MPI_WAIT && row.kind != HT_MPI_STATUS;

    if (!test && !makes_request && !row.out && row.kind != HT_MPI_INIT) {
        ht_leave(ht_self);
        return result;
    }
    if (!HT_LIKELY(result == HT_MPI_SUCCESS))
        return fail(result);

    struct ht_slot *slot = ht_self;
    if (test && *(const int *)out <= 0) {
        ht_leave_in_vain(slot);
        return HT_MPI_SUCCESS;
    }
    if (test && row.request)
        ((struct ht_mpi_arguments *)ht_next_call(slot)->arg)->requests = 0;
    if (row.kind >= HT_MPI_DUP && row.kind <= HT_MPI_FOREIGN)
        ht_mpi_comm_made(ht_next_call(slot), row.kind, out);
    if (row.kind == HT_MPI_COMMIT)
        ht_mpi_datatype_committed(out);
    if (row.kind == HT_MPI_INIT)
        ht_mpi_initialized();
    if (!makes_request)
        return succeed(slot);

    uint32_t handle = *(const uint32_t *)request_at;
    struct ht_mpi_request *request = ht_mpi_request_place(handle);
    __asm__("" : "+r"(request));
    return HT_LIKELY(request->handle == handle) ? keep_request(slot, request, id)
                                                : ht_mpi_keep_new_request(handle);
}

/* clang-format off */
#define LIST_1(prefix) prefix a1
#define LIST_2(prefix) LIST_1(prefix), prefix a2
#define LIST_3(prefix) LIST_2(prefix), prefix a3
#define LIST_4(prefix) LIST_3(prefix), prefix a4
#define LIST_5(prefix) LIST_4(prefix), prefix a5
#define LIST_6(prefix) LIST_5(prefix), prefix a6
#define LIST_7(prefix) LIST_6(prefix), prefix a7
#define LIST_8(prefix) LIST_7(prefix), prefix a8
#define LIST_9(prefix) LIST_8(prefix), prefix a9
#define LIST_10(prefix) LIST_9(prefix), prefix a10
#define LIST_11(prefix) LIST_10(prefix), prefix a11
#define LIST_12(prefix) LIST_11(prefix), prefix a12
#define LIST_13(prefix) LIST_12(prefix), prefix a13
#define LIST_0(prefix) NOTHING_##prefix
#define NOTHING_uintptr_t void
#define NOTHING_
/* clang-format on */

#if HT_MPI_FAST
#define X(name, value, meaning) _Static_assert((value) == (meaning), #name " differs in shim/mpi/fast.h");
HT_MPI_LAYOUT(X)
#define EXPORT(symbol)
#else
#define EXPORT(symbol) \
    HT_EXPORT __typeof__(ht_mpi_wrap_##symbol) symbol __attribute__((alias("ht_mpi_wrap_" #symbol)));
#endif

#define SYMBOL(name, variant) (HT_MPI_INDEX_##name * HT_MPI_VARIANTS + (variant))
#define CALL(function, arity) ((int (*)(LIST_##arity(uintptr_t)))(function))(LIST_##arity())

/* A call inside another, from a profiler or from MPI itself, goes straight through. Everything else that is
 * rare takes a detour of tail calls, so that the wrapper proper never has to save its arguments. */
#define WRAPPER(symbol, variant, name, manner, arity, ...)                                                \
    int ht_mpi_wrap_##symbol(LIST_##arity(uintptr_t));                                                    \
    static HT_BULK __attribute__((noinline, cold)) int detour_##symbol(LIST_##arity(uintptr_t))           \
    {                                                                                                     \
        return CALL(prepare(SYMBOL(name, variant), ht_mpi_wrap_##symbol), arity);                         \
    }                                                                                                     \
    HT_BULK int ht_mpi_wrap_##symbol(LIST_##arity(uintptr_t))                                             \
    {                                                                                                     \
        const struct ht_mpi_row row = __VA_ARGS__;                                                        \
        const struct ht_mpi_real *real = &ht_mpi_real[SYMBOL(name, variant)];                             \
        const uintptr_t a[] = {0, LIST_##arity()}, frame = (uintptr_t)__builtin_frame_address(0);         \
        const bool test = HT_MANNER_##manner == HT_MANNER_TEST;                                           \
        if (row.kind == HT_MPI_ABORT)                                                                     \
            ht_mpi_aborting((int)a[row.tag], frame);                                                      \
        struct ht_slot *slot = ht_self;                                                                   \
        if (!HT_LIKELY(slot->anchor.frame < real->found)) {                                               \
            HT_PUBLISH(); /* loading both again costs less than keeping them */                           \
            if (slot->anchor.frame > frame && real->found)                                                \
                return CALL(real->function, arity);                                                       \
            return detour_##symbol(LIST_##arity());                                                       \
        }                                                                                                 \
        if (tests_null_request(row, test, a))                                                             \
            return CALL(real->function, arity);                                                           \
        struct ht_call *call = ht_next_call(slot);                                                        \
        __asm__("" : "+r"(call)); /* one address for all the stores */                                    \
        record((struct ht_mpi_arguments *)call->arg, HT_CALL_##name, row, (variant)&HT_MPI_LARGE, a);     \
        HT_ENTER(slot, call, HT_CALL_##name);                                                             \
        before(slot, row, a);                                                                             \
        return after(HT_CALL_##name, row, test, a[row.request], a[row.out], CALL(real->function, arity)); \
    }                                                                                                     \
    EXPORT(symbol)

#define LARGE_0(...)
#define LARGE_1(name, ...)                             \
    WRAPPER(name##_c, HT_MPI_LARGE, name, __VA_ARGS__) \
    WRAPPER(P##name##_c, HT_MPI_LARGE | HT_MPI_PROFILING, name, __VA_ARGS__)

#define HT_CALL(name, class, manner, kind, arity, large, ...)                                            \
    WRAPPER(name, 0, name, manner, arity, HT_MPI_ROW(kind, arity, large, __VA_ARGS__))                   \
    WRAPPER(P##name, HT_MPI_PROFILING, name, manner, arity, HT_MPI_ROW(kind, arity, large, __VA_ARGS__)) \
    LARGE_##large(name, manner, arity, HT_MPI_ROW(kind, arity, large, __VA_ARGS__))
#include "common/calls_mpi.def"
