#include "shim/api/mpi/steps.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/watch/begin.h"

#include <errno.h>

bool ht_mpi_find_real(unsigned symbol)
{
    int saved = errno;

    ht_mpi_comms_prepare();
    bool found = ht_mpi_resolve(symbol) != NULL;
    if (!found && ht_process_start())
        ht_warn("no-mpi",
                "%s was called, but no library that is loaded defines it; link the program with MPI",
                ht_call_info(HT_MPI_FIRST_ID + symbol / HT_MPI_VARIANTS)->name);
    errno = saved;
    return found;
}

bool ht_mpi_find_slot(void)
{
    /* If a call is still open, longjmp or an exception left it. */
    if (ht_slot_acquire(ht_self->anchor.frame) && ht_is_idle(ht_self))
        return true;
    HT_STORE(ht_mpi_lost_track, true);
    return false;
}

int ht_mpi_fail(int result)
{
    ht_leave(ht_self);
    return result;
}

int ht_mpi_keep_new_request(uint32_t key)
{
    return ht_mpi_keep_request(ht_self, ht_mpi_request_claim(key), ht_self->id);
}
