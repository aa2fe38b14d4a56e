/* The list of APIs, and the start, fork and exit of a process. This runs in every process that LD_PRELOAD
 * reaches, shells and launchers too. */
#include "shim/base/program.h"
#include "shim/elf/objects.h"
#include "shim/log/console.h"
#include "shim/pin/semaphore.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/end.h"
#include "shim/watch/rank.h"
#include "shim/watch/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

extern const struct ht_api ht_libc_api, ht_mpi_api, ht_nccl_api, ht_cuda_api, ht_verbs_api, ht_ucx_api;

/* Hooks run in this order. libc is first, so that a fault is logged before the exit that it led to. */
HT_LIST_APIS(&ht_libc_api, &ht_mpi_api, &ht_nccl_api, &ht_cuda_api, &ht_verbs_api, &ht_ucx_api);

static void in_forked_child(void)
{
    int saved = errno;
    ht_process_forget();
    ht_table_forget();
    ht_slots_forget();
    ht_semaphores_forget();
    ht_threads_forget();
    HT_CALL_HOOKS(at_fork);
    errno = saved;
}

static void before_exit(int code, void *context __attribute__((unused)))
{
    ht_process_exit(code);
}

static __attribute__((constructor)) void load(int argc, char **argv)
{
    ht_program.argc = argc;
    ht_program.argv = argv;
    ht_objects_prepare(); /* even when disabled, since calls still have to find their functions */
    if (ht_disabled())
        return;
    int saved = errno;
    ht_identity_begin();
    ht_console_remember();
    HT_CALL_HOOKS(at_load);
    pthread_atfork(NULL, NULL, in_forked_child);
    /* Registered this early it runs last, after the program's own exit handlers and all destructors. */
    on_exit(before_exit, NULL);
    ht_rank_begin();
    errno = saved;
}
