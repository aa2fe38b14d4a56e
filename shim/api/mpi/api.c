#include "shim/api/mpi/binding.h"
#include "shim/api/mpi/describe.h"
#include "shim/api/mpi/exit.h"
#include "shim/api/mpi/summary.h"
#include "shim/api/mpi/threads.h"

static const struct ht_call_info calls[] = {
#define HT_CALL(name, class, manner, ...) HT_CALL_INFO(name, class, manner)
#include "shim/api/mpi/calls.def"
#undef HT_CALL
};

const struct ht_api ht_mpi_api = {
    .name = "mpi",
    .calls = calls,
    .first_id = HT_MPI_FIRST_ID,
    .call_count = HT_COUNT(calls),
    .describe_call = ht_mpi_describe,
    .describe_loop = ht_mpi_describe_loop,
    .describe_process = ht_mpi_describe_process,
    .describe_snapshot = ht_mpi_describe_snapshot,
    .libraries = (const char *const[]){"libmpi", "libfabric", "libpsm", NULL},
    .rank_libraries = (const char *const[]){"libmpi.", "libmpi-", "libmpi_", "libmpich", NULL},
    .symbols = (const char *const[]){"MPI", "PMPI", NULL},
    .route = ht_mpi_route,
    .at_tick = ht_mpi_threads_watch,
    .at_exit = ht_mpi_exit_check,
};
