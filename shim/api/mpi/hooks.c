/* The wrappers of MPI calls, made from shim/api/mpi/calls.def. */

#include "shim/api/mpi/steps.h"
#include "shim/base/system.h"

uintptr_t ht_mpi_found_mark(void)
{
    return 1; /* only an idle slot's frame is below it */
}

static int missing(void)
{
    return HT_MPI_ERROR_OTHER;
}

/* Does what a wrapper cannot do on its hot path. Returns the function that the call is to go to: the wrapper
 * again, or the real one. */
static __attribute__((noinline)) void *prepare(unsigned symbol, void *wrapper)
{
    if (!HT_LOAD(ht_mpi_real[symbol].found))
        return ht_mpi_find_real(symbol) ? wrapper : (void *)missing;
    return ht_mpi_find_slot() ? wrapper : ht_mpi_real[symbol].function;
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

#define SYMBOL(name, variant) (HT_MPI_INDEX_##name * HT_MPI_VARIANTS + (variant))
#define CALL(function, arity) ((int (*)(LIST_##arity(uintptr_t)))(function))(LIST_##arity())

/* A call inside another, from a profiler or from MPI itself, goes straight through. Everything else that is
 * rare takes a detour of tail calls, so that the wrapper proper never has to save its arguments. */
#define WRAPPER(symbol, variant, name, manner, arity, ...)                                                   \
    static int wrap_##symbol(LIST_##arity(uintptr_t));                                                       \
    static __attribute__((noinline, cold)) int detour_##symbol(LIST_##arity(uintptr_t))                      \
    {                                                                                                        \
        return CALL(prepare(SYMBOL(name, variant), wrap_##symbol), arity);                                   \
    }                                                                                                        \
    static int wrap_##symbol(LIST_##arity(uintptr_t))                                                        \
    {                                                                                                        \
        const struct ht_mpi_row row = __VA_ARGS__;                                                           \
        const struct ht_mpi_real *real = &ht_mpi_real[SYMBOL(name, variant)];                                \
        const uintptr_t a[] = {0, LIST_##arity()}, frame = (uintptr_t)__builtin_frame_address(0);            \
        const bool test = HT_MANNER_##manner == HT_MANNER_TEST;                                              \
        if (row.kind == HT_MPI_ABORT)                                                                        \
            ht_mpi_aborting((int)a[row.tag], frame);                                                         \
        struct ht_slot *slot = ht_self;                                                                      \
        if (!HT_LIKELY(slot->anchor.frame < real->found)) {                                                  \
            HT_PUBLISH(); /* loading both again costs less than keeping them */                              \
            if (slot->anchor.frame > frame && real->found)                                                   \
                return CALL(real->function, arity);                                                          \
            return detour_##symbol(LIST_##arity());                                                          \
        }                                                                                                    \
        if (ht_mpi_tests_null_request(row, test, a))                                                         \
            return CALL(real->function, arity);                                                              \
        struct ht_call *call = ht_next_call(slot);                                                           \
        __asm__("" : "+r"(call)); /* one address for all the stores */                                       \
        ht_mpi_record((struct ht_mpi_arguments *)call->arg, HT_CALL_##name, row, (variant)&HT_MPI_LARGE, a); \
        HT_ENTER(slot, call, HT_CALL_##name);                                                                \
        ht_mpi_before(slot, row, test, a);                                                                   \
        return ht_mpi_after(HT_CALL_##name, row, test, a[row.request], a[row.out],                           \
                            CALL(real->function, arity));                                                    \
    }                                                                                                        \
    HT_EXPORT __typeof__(wrap_##symbol) symbol __attribute__((alias("wrap_" #symbol)));

#define LARGE_0(...)
#define LARGE_1(name, ...)                             \
    WRAPPER(name##_c, HT_MPI_LARGE, name, __VA_ARGS__) \
    WRAPPER(P##name##_c, HT_MPI_LARGE | HT_MPI_PROFILING, name, __VA_ARGS__)

#define HT_CALL(name, class, manner, kind, arity, large, ...)                                            \
    WRAPPER(name, 0, name, manner, arity, HT_MPI_ROW(kind, arity, large, __VA_ARGS__))                   \
    WRAPPER(P##name, HT_MPI_PROFILING, name, manner, arity, HT_MPI_ROW(kind, arity, large, __VA_ARGS__)) \
    LARGE_##large(name, manner, arity, HT_MPI_ROW(kind, arity, large, __VA_ARGS__))
#include "shim/api/mpi/calls.def"
