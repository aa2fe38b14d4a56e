/* The one wrapper behind all of fast_x86_64.S. It serves any MPI call, and gets those that are rare or meet
 * something unusual. Slow path. */
#include "shim/mpi/fast.h"
#include "shim/mpi/steps.h"
#include "shim/system.h"

#if HT_MPI_FAST
#define X(name, value, meaning) _Static_assert((value) == (meaning), #name " differs in shim/mpi/fast.h");
HT_MPI_LAYOUT(X)

enum { IN_REGISTERS = 6, MOST_ARGUMENTS = 13 };

#define HT_CALL(name, class, manner, kind, arity, ...) \
    _Static_assert((arity) <= MOST_ARGUMENTS, #name " has too many");
#include "common/calls_mpi.def"

/* A function with fewer parameters ignores the rest. */
static int call_real(const struct ht_mpi_real *real, const uintptr_t *a)
{
    typedef uintptr_t word;
    int (*function)(word, word, word, word, word, word, word, word, word, word, word, word, word) =
        real->function;
    return function(a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13]);
}

/* `frame` is the entry's frame record: the caller's rbp, the return address, and then the other arguments. */
int ht_mpi_general(const struct ht_mpi_real *real, const uintptr_t registers[IN_REGISTERS],
                   const uintptr_t *frame);
int ht_mpi_general(const struct ht_mpi_real *real, const uintptr_t registers[IN_REGISTERS],
                   const uintptr_t *frame)
{
    unsigned symbol = (unsigned)(real - ht_mpi_real), id = HT_MPI_FIRST_ID + symbol / HT_MPI_VARIANTS;
    const struct ht_mpi_row row = *ht_mpi_row_of(id);
    bool test = ht_call_info(id)->manner == HT_MANNER_TEST;
    uintptr_t a[1 + MOST_ARGUMENTS] = {0};

    for (unsigned i = 0; i < row.arity; i++)
        a[1 + i] = i < IN_REGISTERS ? registers[i] : frame[2 + i - IN_REGISTERS];
    if (row.kind == HT_MPI_ABORT)
        ht_mpi_aborting((int)a[row.tag], (uintptr_t)frame);
    if (!HT_LOAD(real->found) && !ht_mpi_find_real(symbol))
        return HT_MPI_ERROR_OTHER;
    if (ht_self->anchor.frame > (uintptr_t)frame || !ht_mpi_find_slot() ||
        ht_mpi_tests_null_request(row, test, a))
        return call_real(real, a);

    struct ht_slot *slot = ht_self;
    struct ht_call *call = ht_next_call(slot);
    ht_mpi_record((struct ht_mpi_arguments *)call->arg, id, row, symbol & HT_MPI_LARGE, a);
    call->caller = frame[1];
    slot->id = call->id = id;
    HT_PUBLISH();
    slot->anchor.frame = (uintptr_t)frame;
    ht_mpi_before(slot, row, test, a);
    return ht_mpi_after(id, row, test, a[row.request], a[row.out], call_real(real, a));
}
#endif
