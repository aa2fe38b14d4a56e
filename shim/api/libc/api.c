/* libc has no timed calls. Its wrappers keep signals, threads and exits in view. */
#include "shim/base/api.h"
#include "shim/api/libc/exit.h"
#include "shim/api/libc/threads.h"
#include "shim/base/program.h"
#include "shim/signal/dispositions.h"
#include "shim/signal/faults.h"
#include "shim/signal/termination.h"
#include "shim/state/process.h"

#include <unistd.h>

static void at_load(void)
{
    bool faults = ht_early_switch("HANGTRAP_FAULTS", true);
    ht_exit_install();

    ht_dispositions_claim(ht_identity.pid);
    ht_program_threads_install(faults);
    if (faults)
        ht_faults_install();
}

static void at_watch(void)
{
    ht_faults_guard_table();
    ht_termination_install();
}

static void at_tick(void)
{
    ht_faults_watch();
    ht_termination_watch();
}

static void at_fork(void)
{
    ht_dispositions_claim(ht_identity.pid);
    ht_termination_forget();
    ht_faults_forget();
    ht_thread_adopt();
}

static void at_exit(int code __attribute__((unused)))
{
    ht_faults_check_exit();
    if (getpid() == ht_identity.pid)
        ht_process_await_end();
}

const struct ht_api ht_libc_api = {
    .name = "libc",
    .at_load = at_load,
    .at_watch = at_watch,
    .at_tick = at_tick,
    .at_fork = at_fork,
    .at_exit = at_exit,
};
