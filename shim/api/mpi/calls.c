#include "shim/api/mpi/calls.h"

#include "shim/api/mpi/library.h"

static const struct ht_mpi_row rows[] = {
#define HT_CALL(name, class, manner, ...) HT_MPI_ROW(__VA_ARGS__),
#include "shim/api/mpi/calls.def"
#undef HT_CALL
};

const struct ht_mpi_row *ht_mpi_row_of(unsigned id)
{
    static const struct ht_mpi_row none = {.kind = HT_MPI_TIMED};
    return id - HT_MPI_FIRST_ID < HT_MPI_ROWS ? &rows[id - HT_MPI_FIRST_ID] : &none;
}
