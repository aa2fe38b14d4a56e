#include "shim/api/mpi/exit.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/stack/capture.h"
#include "shim/state/process.h"
#include "shim/watch/snapshot.h"
#include "shim/watch/watchdog.h"

static int early_for; /* a pid, so that a forked child does not inherit it */

void ht_mpi_exit_expect(bool early)
{
    HT_STORE(early_for, early ? ht_identity.pid : 0);
}

static void log_exit(void *where)
{
    struct ht_text json = ht_long_record();

    ht_log_begin(&json, "mpi_exit");
    ht_json_interrupted(&json, where);
    ht_log_event(&json);
}

/* The watchdog does the unwinding, since this may be a signal handler on a damaged stack. */
void ht_mpi_exit_check(void)
{
    static struct ht_interruption where;
    static ucontext_t context;

    if (!HT_LOAD(early_for) || !ht_process_is_watched() || ht_thread_is_ours(ht_gettid()) ||
        !HT_CAS(early_for, ht_identity.pid, 0) || getcontext(&context) != 0)
        return;
    where.tid = ht_gettid();
    ht_arch_registers(&where.registers, &context);
    ht_watchdog_delegate(log_exit, &where);
}
