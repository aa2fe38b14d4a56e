/* The exported MPI names. Whatever defines one may be a serial program's stand-in, with other parameters and
 * another result, so these functions take every register that can hold an argument, and end in a jump: what
 * is on the stack stays there, and the result goes straight to the caller. The Makefile gives this file the
 * flags that turn a last call into a jump. */
#include "shim/api/mpi/binding.h"
#include "shim/api/mpi/comms.h"
#include "shim/api/mpi/events.h"
#include "shim/api/mpi/forward.h"
#include "shim/api/mpi/threads.h"
#include "shim/api/mpi/wrappers.h"
#include "shim/base/program.h"
#include "shim/watch/wrapper.h"

typedef void any_function(HT_ANY_PARAMETERS);
typedef void variadic_function(uintptr_t first, ...);

/* By symbol, the functions that need no dispatch: those of a known MPI that are every caller's. */
static void *direct[HT_MPI_SYMBOLS];

/* A call inside another, from a profiler or from MPI itself, is not watched. */
static bool may_watch(uintptr_t frame)
{
    if (ht_self->anchor.frame > frame)
        return false;
    /* If a call is still open, longjmp or an exception left it. */
    if (ht_slot_acquire(frame) && ht_is_idle(ht_self))
        return true;
    HT_STORE(ht_mpi_lost_track, true);
    return false;
}

static void allow_direct(unsigned symbol, struct ht_mpi_target target, const void *caller)
{
    static bool cleared;

    /* MPI_Abort is logged even from inside another call, so it always comes this way. */
    if (ht_mpi_threads_check(ht_mpi_id_of(symbol), caller)) {
        for (size_t i = 0; !HT_LOAD(cleared) && i < HT_MPI_SYMBOLS; i++)
            HT_STORE(direct[i], NULL);
        HT_STORE(cleared, true);
    } else if (target.everyones && ht_mpi_id_of(symbol) != HT_CALL_MPI_Abort) {
        HT_STORE(direct[symbol], target.function);
        HT_STORE(cleared, false);
    }
}

/* Returns where a call is to go. */
static __attribute__((noinline)) void *choose(unsigned symbol, const void *caller, uintptr_t frame, int code)
{
    struct ht_mpi_target target = ht_mpi_target(symbol, caller);
    void *function = target.function ? target.function : (void *)ht_mpi_forward;
    bool is_mpi = target.owner != HT_MPI_STAND_IN && !ht_disabled();

    if (is_mpi && ht_mpi_id_of(symbol) == HT_CALL_MPI_Abort)
        ht_mpi_aborting(code, frame);
    bool watched = is_mpi && may_watch(frame);
    if (watched && target.owner == HT_MPI_KNOWN)
        allow_direct(symbol, target, caller);
    ht_mpi_next = (struct ht_mpi_next){function, symbol, caller};
    if (!watched)
        return function;
    return target.owner == HT_MPI_KNOWN ? ht_mpi_wrappers[symbol / 2] : ht_mpi_timing_wrapper;
}

/* Calling as if it were variadic tells a function that is to expect floating-point arguments. */
static __attribute__((noinline)) void dispatch(HT_ANY_PARAMETERS)
{
    variadic_function *next = choose(ht_mpi_next.symbol, __builtin_return_address(0),
                                     (uintptr_t)__builtin_frame_address(0), (int)word2);
    next(HT_ANY_ARGUMENTS);
}

#define EXPORT(name, index)                                                   \
    HT_EXPORT any_function name;                                              \
    void name(HT_ANY_PARAMETERS)                                              \
    {                                                                         \
        void *function = direct[index];                                       \
        if (HT_LIKELY(function) && ht_is_idle(ht_self)) {                     \
            ht_mpi_next.function = function;                                  \
            ((any_function *)ht_mpi_wrappers[(index) / 2])(HT_ANY_ARGUMENTS); \
        } else {                                                              \
            ht_mpi_next.symbol = index;                                       \
            dispatch(HT_ANY_ARGUMENTS);                                       \
        }                                                                     \
    }
#define EXPORT_BOTH(name, index) EXPORT(name, index) EXPORT(P##name, (index) + HT_MPI_PROFILING)

#define HT_CALL(name, class, manner, kind, arity, large, ...) \
    EXPORT_BOTH(name, HT_MPI_SYMBOL(name))                    \
    HT_MPI_IF_##large(EXPORT_BOTH(name##_c, HT_MPI_SYMBOL(name) + HT_MPI_LARGE))
#include "shim/api/mpi/calls.def"
