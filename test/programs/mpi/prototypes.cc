// Compiles only if the table of MPI calls and the shim's constants agree with a real mpi.h. The test puts the
// rows that the header declares in rows.def.
#include <mpi.h>
#include <tuple>
#include <type_traits>

#define class class_
#define _Static_assert static_assert
extern "C" {
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/locks.h"
}
#undef class

template <class Function> struct Signature;
template <class... Arguments> struct Signature<int(Arguments...)> {
    static constexpr int arity = sizeof...(Arguments);
    static constexpr bool words = ((sizeof(Arguments) <= 8 && !std::is_floating_point_v<Arguments> &&
                                    !std::is_class_v<Arguments>)&&...);

    template <int position, class... Types> static constexpr bool has()
    {
        if constexpr (position <= 0)
            return true;
        else
            return (std::is_same_v<std::tuple_element_t<position - 1, std::tuple<Arguments...>>, Types> ||
                    ...);
    }
};

// clang-format off
enum Kind { TIMED, INIT, FINALIZE, ABORT, SEND, RECV, EXCHANGE, SEND_INIT, RECV_INIT, PROBE, START, CANCEL,
            WAIT, STATUS, LOCK, UNLOCK, ACCESS, COLLECTIVE, CLOSE, DUP, CREATE, BRIDGE, SUBSET, FOREIGN, FREE_COMM, COMMIT, FREE_TYPE };
// clang-format on

template <class Function, class Count, Kind kind, int arity, int comm, int peer, int tag, int count,
          int datatype, int request, int out>
constexpr bool fits()
{
    using S = Signature<Function>;
    using Request = std::conditional_t<kind == STATUS, MPI_Request, MPI_Request *>;
    using Out = std::conditional_t<(kind >= COMMIT), MPI_Datatype *,
                                   std::conditional_t<(kind >= DUP), MPI_Comm *, int *>>;

    return S::arity == arity && S::words && S::template has < kind == CLOSE ? 0 : comm, MPI_Comm, MPI_Win,
           MPI_File > () && S::template has<peer, int>() && S::template has<tag, int>() &&
                   S::template has<count, Count>() && S::template has<datatype, MPI_Datatype>() &&
                   S::template has<request, Request, const MPI_Request *>() &&
                   (kind == CLOSE || kind == DUP ? S::template has<out, MPI_Comm *, MPI_Win *, MPI_File *>()
                                                 : S::template has<out, Out>()) &&
                   S::template has < kind == EXCHANGE
               ? comm - 2
               : 0,
           int > () && S::template has < kind == EXCHANGE ? comm - 1 : 0, int > ();
}

#define ROW(name, Count, ...) \
    static_assert(            \
        fits<decltype(name), Count, __VA_ARGS__>() && fits<decltype(P##name), Count, __VA_ARGS__>(), #name);
#if __has_include("rows.def")
#include "rows.def"
#endif

static_assert(MPI_SUCCESS == HT_MPI_SUCCESS && MPI_ANY_TAG == HT_MPI_ANY_TAG &&
              MPI_UNDEFINED == HT_MPI_UNDEFINED);
#ifdef OPEN_MPI
static_assert(MPI_ANY_SOURCE == HT_OPEN_MPI_ANY_SOURCE && MPI_ROOT == HT_OPEN_MPI_ROOT);
static_assert(MPI_LOCK_EXCLUSIVE == HT_OPEN_MPI_LOCK_EXCLUSIVE);
#else
static_assert(MPI_LOCK_EXCLUSIVE == HT_MPICH_LOCK_EXCLUSIVE);
static_assert(MPI_ANY_SOURCE == HT_MPICH_ANY_SOURCE && MPI_ROOT == HT_MPICH_ROOT);
static_assert(MPI_COMM_WORLD == HT_MPICH_COMM_WORLD && MPI_COMM_SELF == HT_MPICH_COMM_SELF &&
              MPI_COMM_NULL == HT_MPICH_COMM_NULL);
static_assert(MPI_REQUEST_NULL == HT_MPICH_REQUEST_NULL && !HT_MPICH_IS_PREDEFINED(MPI_REQUEST_NULL));
static_assert(HT_MPICH_IS_PREDEFINED(MPI_DOUBLE) && HT_MPICH_DATATYPE_SIZE(MPI_DOUBLE) == sizeof(double));
#endif
