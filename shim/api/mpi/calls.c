#include "shim/api/mpi/calls.h"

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

const char *ht_mpi_symbol_name(unsigned symbol, char name[HT_MPI_NAME_MAX])
{
    return ht_format(name, HT_MPI_NAME_MAX, "%s%s%s", symbol & HT_MPI_PROFILING ? "P" : "",
                     ht_call_info(ht_mpi_id_of(symbol))->name, symbol & HT_MPI_LARGE ? "_c" : "");
}
