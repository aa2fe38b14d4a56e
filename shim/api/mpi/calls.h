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
};

enum ht_mpi_kind {
    HT_MPI_TIMED, /* whom it waits for is not recorded */
    HT_MPI_INIT,
    HT_MPI_FINALIZE,
    HT_MPI_ABORT, /* its code is in the tag's column */
    HT_MPI_SEND,
    HT_MPI_RECV,
    HT_MPI_EXCHANGE, /* its source and second tag come just before the communicator */
    HT_MPI_WAIT,     /* takes an array of requests, or a pointer to one */
    HT_MPI_STATUS,   /* takes a request by value */
    HT_MPI_COLLECTIVE,
    HT_MPI_DUP,     /* a collective that makes a communicator with the same members */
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
        uintptr_t
            requests; /* the address of an array, or one request's handle; 0 once a test has succeeded */
    };
};
_Static_assert(sizeof(struct ht_mpi_arguments) <= sizeof(uintptr_t) * HT_CALL_ARGS, "arguments must fit");

#endif
