/* What the rows of shim/api/mpi/calls.def mean, and what a wrapper keeps of its arguments.
 *
 * A handle is an int in MPICH and a pointer in Open MPI. The shim keeps the low 32 bits of either, as a key
 * to its own tables, so the hot path is the same for both. */
#ifndef HT_MPI_CALLS_H
#define HT_MPI_CALLS_H

#include "shim/base/api.h"

#include <stdbool.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a handle's first 4 bytes must be its low half");

enum {
    HT_MPI_BEFORE_FIRST_ID = HT_FIRST_ID(3) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/mpi/calls.def"
#undef HT_CALL
    HT_MPI_END_ID,
    HT_MPI_FIRST_ID = HT_MPI_BEFORE_FIRST_ID + 1,
    HT_MPI_ROWS = HT_MPI_END_ID - HT_MPI_FIRST_ID,
};

/* A row stands for up to four symbols, numbered in this order: MPI_Send, PMPI_Send, MPI_Send_c, PMPI_Send_c.
 */
enum { HT_MPI_PROFILING = 1, HT_MPI_LARGE = 2, HT_MPI_SYMBOLS = 4 * HT_MPI_ROWS, HT_MPI_NAME_MAX = 64 };
#define HT_MPI_SYMBOL(name) (4 * (HT_CALL_##name - HT_MPI_FIRST_ID))

static inline unsigned ht_mpi_id_of(unsigned symbol)
{
    return HT_MPI_FIRST_ID + symbol / 4;
}

/* Any context. Returns `name`. */
const char *ht_mpi_symbol_name(unsigned symbol, char name[HT_MPI_NAME_MAX]);

enum ht_mpi_kind {
    HT_MPI_TIMED, /* whom it waits for is not recorded */
    HT_MPI_INIT,
    HT_MPI_FINALIZE,
    HT_MPI_ABORT, /* its code is in the tag's column */
    HT_MPI_SEND,
    HT_MPI_RECV,
    HT_MPI_EXCHANGE,  /* its source and second tag come just before the communicator */
    HT_MPI_SEND_INIT, /* these two make a request that a START sends or receives with */
    HT_MPI_RECV_INIT,
    HT_MPI_PROBE, /* leaves the message for a receive */
    HT_MPI_START, /* these two take their requests as WAIT does */
    HT_MPI_CANCEL,
    HT_MPI_WAIT,   /* takes an array of requests, or a pointer to one */
    HT_MPI_STATUS, /* takes a request by value */
    HT_MPI_LOCK,   /* of a window; its type is in the tag's column. With no peer, these three are for all */
    HT_MPI_UNLOCK,
    HT_MPI_ACCESS, /* transfers to or from a window, or completes that */
    HT_MPI_COLLECTIVE,
    HT_MPI_CLOSE,   /* a collective that frees a window or file, which it takes by address */
    HT_MPI_DUP,     /* a collective that makes a communicator, window or file with the same members */
    HT_MPI_CREATE,  /* a collective that makes one with other members */
    HT_MPI_BRIDGE,  /* a collective that joins two communicators, so that the result has no common parent */
    HT_MPI_SUBSET,  /* makes a communicator, and only the new members call it */
    HT_MPI_FOREIGN, /* makes one whose members need not be in MPI_COMM_WORLD */
    HT_MPI_FREE_COMM,
    HT_MPI_COMMIT,
    HT_MPI_FREE_TYPE,
};

/* Argument positions count from 1; 0 means none. */
struct ht_mpi_row {
    unsigned char kind, arity, comm, peer, tag, count, datatype, request, out;
};

#define HT_MPI_ROW(kind, arity, large, ...) \
    {                                       \
        HT_MPI_##kind, arity, __VA_ARGS__   \
    }

/* Any context. An id that is not an MPI call's gives a row of kind TIMED with no arguments. */
const struct ht_mpi_row *ht_mpi_row_of(unsigned id);

static inline bool ht_mpi_is_numbered(unsigned kind)
{
    return kind >= HT_MPI_COLLECTIVE && kind <= HT_MPI_BRIDGE;
}

static inline bool ht_mpi_is_one_sided(unsigned kind)
{
    return kind >= HT_MPI_LOCK && kind <= HT_MPI_ACCESS;
}

static inline bool ht_mpi_sends(unsigned kind)
{
    return kind == HT_MPI_SEND || kind == HT_MPI_SEND_INIT || kind == HT_MPI_EXCHANGE;
}

static inline bool ht_mpi_receives(unsigned kind)
{
    return kind == HT_MPI_RECV || kind == HT_MPI_RECV_INIT || kind == HT_MPI_EXCHANGE;
}

static inline bool ht_mpi_is_persistent(unsigned kind)
{
    return kind == HT_MPI_SEND_INIT || kind == HT_MPI_RECV_INIT;
}

static inline bool ht_mpi_makes_request(struct ht_mpi_row row)
{
    return row.request && (row.kind < HT_MPI_START || row.kind > HT_MPI_STATUS);
}

#define HT_MPI_MULTIPLIER UINT32_C(0x9e3779b1)

/* Spreads both MPICH's consecutive numbers and Open MPI's aligned addresses. */
static inline uint32_t ht_mpi_hash(uint32_t handle, unsigned bits)
{
    return handle * HT_MPI_MULTIPLIER >> (32 - bits);
}

/* Lies over a call's `arg`. Only the members that the call's row names are written. */
struct __attribute__((may_alias)) ht_mpi_arguments {
    union {
        int32_t tag;
        uint32_t number; /* of a collective */
    };
    uint32_t comm;
    int32_t peer;
    uint32_t datatype;
    int64_t count;
    union {
        struct {
            int32_t source, source_tag;
        };
        uintptr_t requests; /* an array's address, a handle, or a START's sum of them; 0 once a test has
                               succeeded */
    };
};

/* A blocking EXCHANGE also keeps the room for what it receives, which only an error makes of interest. */
struct __attribute__((may_alias)) ht_mpi_exchange {
    struct ht_mpi_arguments arguments;
    int64_t count;
    uint32_t datatype;
};
_Static_assert(sizeof(struct ht_mpi_exchange) <= sizeof(uintptr_t) * HT_CALL_ARGS, "arguments must fit");

/* For making functions of rows: `uintptr_t a1, uintptr_t a2`, and `a1, a2`; and what a column of 0 leaves
 * out. */
#define HT_MPI_PARAMETERS(count) HT_MPI_LIST(count, uintptr_t)
#define HT_MPI_ARGUMENTS(count) HT_MPI_LIST(count, )
#define HT_MPI_IF_0(...)
#define HT_MPI_IF_1(...) __VA_ARGS__

#define HT_MPI_LIST(count, type) HT_MPI_LIST_##count(type)
#define HT_MPI_LIST_0(type) HT_MPI_NO_##type
#define HT_MPI_NO_uintptr_t void
#define HT_MPI_NO_
#define HT_MPI_LIST_1(type) type a1
#define HT_MPI_LIST_2(type) HT_MPI_LIST_1(type), type a2
#define HT_MPI_LIST_3(type) HT_MPI_LIST_2(type), type a3
#define HT_MPI_LIST_4(type) HT_MPI_LIST_3(type), type a4
#define HT_MPI_LIST_5(type) HT_MPI_LIST_4(type), type a5
#define HT_MPI_LIST_6(type) HT_MPI_LIST_5(type), type a6
#define HT_MPI_LIST_7(type) HT_MPI_LIST_6(type), type a7
#define HT_MPI_LIST_8(type) HT_MPI_LIST_7(type), type a8
#define HT_MPI_LIST_9(type) HT_MPI_LIST_8(type), type a9
#define HT_MPI_LIST_10(type) HT_MPI_LIST_9(type), type a10
#define HT_MPI_LIST_11(type) HT_MPI_LIST_10(type), type a11
#define HT_MPI_LIST_12(type) HT_MPI_LIST_11(type), type a12
#define HT_MPI_LIST_13(type) HT_MPI_LIST_12(type), type a13
#define HT_MPI_LIST_16(type) HT_MPI_LIST_13(type), type a14, type a15, type a16

#endif
