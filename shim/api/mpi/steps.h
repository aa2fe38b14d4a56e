/* What a wrapper does around an MPI call. Every argument of these calls is an integer or a pointer, so a word
 * for each serves every ABI: `a` holds them by position, from 1. The inline functions are hot path; given a
 * constant row, they shrink to the few stores that it needs. */
#ifndef HT_MPI_STEPS_H
#define HT_MPI_STEPS_H

#include "shim/api/mpi/datatypes.h"
#include "shim/api/mpi/events.h"
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/requests.h"
#include "shim/watch/enter.h"

#pragma GCC visibility push(hidden)

#define HT_MPI_STEP static inline __attribute__((always_inline))

/* Slow path; errno is kept. Finds the real function of a symbol, or warns that there is none. */
bool ht_mpi_find_real(unsigned symbol);

/* Slow path, for a call that is not inside another. Says whether the thread now has an idle slot. */
bool ht_mpi_find_slot(void);

/* These close the open call, and return its result. */
int ht_mpi_fail(int result);
int ht_mpi_keep_new_request(uint32_t key);

/* A null pointer is for MPI to complain about. */
HT_MPI_STEP uint32_t ht_mpi_low_half_at(uintptr_t address)
{
    return HT_LIKELY(address) ? *(const uint32_t *)address : 0;
}

HT_MPI_STEP void ht_mpi_count_collective(volatile struct ht_mpi_arguments *arguments, unsigned id,
                                         struct ht_mpi_row row, const uintptr_t *a)
{
    struct ht_mpi_comm *comm = ht_mpi_comm_place((uint32_t)a[row.comm]);
    uint32_t number = comm->next;

    /* MPI forbids two threads to begin collectives on one communicator at once. */
    comm->ids[number % HT_MPI_HISTORY] = id;
    if (row.peer)
        comm->roots[number % HT_MPI_HISTORY] = (int32_t)a[row.peer];
    HT_PUBLISH();
    comm->next = number + 1;
    arguments->number = number;
}

/* The stores are volatile because packing them into vectors takes more instructions. */
HT_MPI_STEP void ht_mpi_record(volatile struct ht_mpi_arguments *arguments, unsigned id,
                               struct ht_mpi_row row, bool large, const uintptr_t *a)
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
        arguments->requests = row.count ? a[row.request] : ht_mpi_low_half_at(a[row.request]);
    if (row.kind == HT_MPI_STATUS)
        arguments->requests = (uint32_t)a[row.request];
    if (ht_mpi_is_numbered(row.kind))
        ht_mpi_count_collective(arguments, id, row, a);
}

/* Testing a null request always succeeds, which in a loop over an array would hide that nothing is achieved.
 */
HT_MPI_STEP bool ht_mpi_tests_null_request(struct ht_mpi_row row, bool test, const uintptr_t *a)
{
    return test && row.kind == HT_MPI_WAIT && !row.count &&
           ht_mpi_low_half_at(a[row.request]) == ht_mpi.null_request;
}

HT_MPI_STEP void ht_mpi_note_test(struct ht_slot *slot, struct ht_mpi_row row)
{
    const struct ht_call *call = ht_next_call(slot);
    uint32_t key = ht_mpi_test_key(row, (const struct ht_mpi_arguments *)call->arg);
    uint32_t place = ht_mpi_hash(key, HT_TEST_BITS);

    slot->tests.used_at[place] = slot->polls;
    if (slot->tests.keys[place] != key) {
        slot->tests.keys[place] = key;
        slot->tests.ids[place] = call->id;
        slot->tests.displaced_at = slot->polls;
    }
}

HT_MPI_STEP void ht_mpi_before(struct ht_slot *slot, struct ht_mpi_row row, bool test, const uintptr_t *a)
{
    if (test)
        ht_mpi_note_test(slot, row);
    if (row.kind == HT_MPI_FINALIZE)
        ht_mpi_finalizing(slot);
    if (row.kind == HT_MPI_FREE_COMM)
        ht_mpi_comm_freed(ht_mpi_low_half_at(a[row.out]));
    if (row.kind == HT_MPI_FREE_TYPE)
        ht_mpi_datatype_freed(ht_mpi_low_half_at(a[row.out]));
}

HT_MPI_STEP int ht_mpi_succeed(struct ht_slot *slot)
{
    ht_leave(slot);
    return HT_MPI_SUCCESS;
}

HT_MPI_STEP int ht_mpi_keep_request(struct ht_slot *slot, struct ht_mpi_request *request, unsigned id)
{
    request->id = id;
    request->arguments = *(const struct ht_mpi_arguments *)ht_next_call(slot)->arg;
    return ht_mpi_succeed(slot);
}

HT_MPI_STEP int ht_mpi_after(unsigned id, struct ht_mpi_row row, bool test, uintptr_t request_at,
                             uintptr_t out, int result)
{
    bool makes_request = row.request && row.kind != HT_MPI_WAIT && row.kind != HT_MPI_STATUS;

    if (!test && !makes_request && !row.out && row.kind != HT_MPI_INIT) {
        ht_leave(ht_self);
        return result;
    }
    if (!HT_LIKELY(result == HT_MPI_SUCCESS))
        return ht_mpi_fail(result);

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
        return ht_mpi_succeed(slot);

    uint32_t key = ht_mpi_request_key(*(const uint32_t *)request_at);
    struct ht_mpi_request *request = ht_mpi_request_place(key);
    __asm__("" : "+r"(request));
    return HT_LIKELY(request->key == key) ? ht_mpi_keep_request(slot, request, id)
                                          : ht_mpi_keep_new_request(key);
}

#pragma GCC visibility pop
#endif
