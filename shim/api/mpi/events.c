#include "shim/api/mpi/events.h"

#include "shim/api/mpi/datatypes.h"
#include "shim/api/mpi/describe.h"
#include "shim/api/mpi/errors.h"
#include "shim/api/mpi/exit.h"
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/requests.h"
#include "shim/api/mpi/summary.h"
#include "shim/api/mpi/threads.h"
#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/stack/stack.h"
#include "shim/state/process.h"
#include "shim/state/slot.h"
#include "shim/state/table.h"
#include "shim/watch/begin.h"
#include "shim/watch/enter.h"

#include <errno.h>

/* Every rank of a healthy job logs this. It serves only if the rank has gone before it could answer a round.
 */
#define FINALIZE_SUMMARY_BYTES 1500

static int thread_level(void)
{
    int (*query)(int *level) = ht_mpi_function("PMPI_Query_thread");
    int level;

    return query && query(&level) == HT_MPI_SUCCESS ? level : HT_MPI_THREAD_MULTIPLE;
}

void ht_mpi_initialized(bool known)
{
    static const char flavours[][8] = {"unknown", "openmpi", "mpich"};
    int saved = errno, level = HT_MPI_THREAD_MULTIPLE;
    char buffer[1024];
    struct ht_text json = HT_TEXT(buffer);

    if (known)
        ht_mpi_recognize();
    if (known && ht_mpi.flavour != HT_MPI_UNKNOWN) {
        level = thread_level();
        ht_mpi_concurrent = level >= HT_MPI_THREAD_MULTIPLE;
        ht_mpi_threads_start(level);
        ht_mpi_comms_start();
        ht_mpi_datatypes_start();
        ht_process_set_rank(ht_mpi.rank, ht_mpi.size);
    }
    ht_log_begin(&json, "mpi_init");
    ht_json_int(&json, "size", ht_mpi.flavour != HT_MPI_UNKNOWN ? ht_mpi.size : ht_identity.launch.size);
    ht_json_string(&json, "flavour", flavours[ht_mpi.flavour]);
    ht_json_bool(&json, "counts", true);
    if (ht_mpi.flavour != HT_MPI_UNKNOWN)
        ht_json_int(&json, "thread_level", level);
    if (ht_mpi.rank == 0 && ht_mpi.version[0])
        ht_json_string(&json, "library", ht_mpi.version);
    ht_log_event(&json);
    ht_log_want_facts();
    ht_mpi_exit_expect(true);
    errno = saved;
}

void ht_mpi_finalizing(struct ht_slot *slot)
{
    int saved = errno;
    char buffer[2048 + FINALIZE_SUMMARY_BYTES];
    struct ht_text json = HT_TEXT(buffer);
    size_t open = (size_t)(ht_next_call(slot) - slot->recent);

    ht_mpi_exit_expect(false);
    ht_log_begin(&json, "mpi_finalize");
    ht_json_array(&json, "sends");
    for (size_t age = 1; age < HT_RECENT; age++)
        ht_mpi_json_send(&json, &slot->recent[(open - age) % HT_RECENT]);
    ht_json_end_array(&json);
    ht_mpi_json_summary(&json, FINALIZE_SUMMARY_BYTES);
    ht_log_event(&json);
    errno = saved;
}

void ht_mpi_aborting(int code, uintptr_t frame)
{
    int saved = errno;

    if (ht_slot_acquire(frame) && ht_mpi_claim_abort()) {
        char buffer[512];
        struct ht_text json = HT_TEXT(buffer);

        ht_mpi_exit_expect(false);
        ht_log_begin(&json, "mpi_abort");
        ht_json_int(&json, "code", code);
        ht_json_int(&json, "tid", ht_gettid());
        ht_json_stack_here(&json);
        ht_log_event(&json);
        ht_log_flush();
    }
    errno = saved;
}
