#include "shim/watch/begin.h"

#include "common/ancestors.h"
#include "common/probe.h"
#include "shim/base/api.h"
#include "shim/base/program.h"
#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/log/writer.h"
#include "shim/stack/unwind.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/threads.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define STARTING_MS 2000

static void warn_of_setting(const char *message, void *context __attribute__((unused)))
{
    ht_warn(message, "%s", message);
}

/* The process runs on as if there were no shim. */
static bool stand_aside(const char *obstacle)
{
    const char *error = ht_errno_name(errno);
    bool limited = ht_probe_limit(RLIMIT_AS) != HT_UNLIMITED;
    ht_say("cannot %s: %s; this process is not watched%s", obstacle, error,
           limited ? ". hangtrap needs 16 MiB below ulimit -v" : "");
    ht_writer_give_up();
    return false;
}

/* A program that a rank starts inherits its variables. One that a launcher in between started has its own. */
static bool has_rank_above(void)
{
    struct ht_ancestor at;

    if (ht_table_used() < 2 || !ht_ancestor_first(&at))
        return false;
    while (ht_ancestor_next(&at) && !ht_is_launcher_program(at.task.name))
        HT_EACH_PROCESS (other)
            if (other->pid == at.pid && other->start_time == at.task.start_time)
                return other->rank == ht_identity.launch.rank && ht_is_running(other);
    return false;
}

static bool join(void)
{
    struct ht_settings scratch;
    ht_identify();
    ht_writer_reset();
    if (!ht_table_join())
        return stand_aside("map the node table");
    if (!ht_table_is_shared())
        ht_warn("table",
                "cannot use the node table in /dev/shm: %s; a dead or stopped rank will not be noticed",
                ht_errno_name(errno));
    ht_process->forked = ht_identity.forked = ht_identity.forked || has_rank_above();
    ht_settings_load(&scratch, environ, warn_of_setting, NULL);
    return true;
}

static void json_spawned(struct ht_text *json, const struct ht_launch *launch)
{
    ht_json_object(json, "spawned");
    if (launch->world) {
        ht_json_int(json, "world", launch->world);
    } else {
        ht_json_int(json, "local_rank", launch->local_rank);
        ht_json_int(json, "task", launch->task);
        ht_json_int(json, "ticks", (int64_t)launch->task_start);
    }
    ht_json_end_object(json);
}

static void log_start(void)
{
    char buffer[768];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "start");
    ht_json_string(&json, "program", ht_identity.program);
    ht_json_int(&json, "size", ht_identity.launch.size);
    if (ht_identity.launch.launcher)
        ht_json_string(&json, "launcher", ht_identity.launch.launcher);
    if (ht_identity.launch.spawned)
        json_spawned(&json, &ht_identity.launch);
    ht_json_string(&json, "unwinder", ht_unwinder_name());
    if (ht_identity.forked)
        ht_json_bool(&json, "forked", true);
    if (ht_identity.late)
        ht_json_bool(&json, "late", true);
    ht_log_event(&json);
    if (strcmp(ht_unwinder_name(), "libunwind") != 0)
        ht_note("unwinder", "libunwind is not installed or could not be loaded, so libgcc's unwinder is "
                            "used, and the stacks of sleeping threads are inferred");
    ht_log_want_facts();
}

static bool start(void)
{
    /* It asks the driver how many GPUs there are, and would pass for a rank 0 on every host. */
    if (ht_is_torch_launcher(ht_program.argv) || !join())
        return false;

    ht_unwind_load();
    if (!ht_threads_start()) {
        stand_aside("start the watchdog");
        ht_table_leave();
        ht_table_unmap();
        return false;
    }
    log_start();
    HT_CALL_HOOKS(at_watch);
    return true;
}

bool ht_process_start(void)
{
    uint32_t now = HT_LOAD(ht_phase);

    if (now == HT_PHASE_UNSTARTED && !ht_disabled() && (!ht_identity.pid || getpid() == ht_identity.pid) &&
        HT_CAS(ht_phase, HT_PHASE_UNSTARTED, HT_PHASE_STARTING)) {
        int cancellation;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
        HT_STORE(ht_phase, start() ? HT_PHASE_WATCHED : HT_PHASE_PASSIVE);
        ht_futex_wake(&ht_phase);
        pthread_setcancelstate(cancellation, NULL);
    }
    /* Bounded: the starting thread may be waiting for the loader's lock, which this one may hold. */
    if (HT_LOAD(ht_phase) == HT_PHASE_STARTING)
        ht_await(&ht_phase, HT_PHASE_WATCHED, STARTING_MS);
    return HT_LOAD(ht_phase) == HT_PHASE_WATCHED;
}

bool ht_process_start_late(void)
{
    if (!HT_CAS(ht_phase, HT_PHASE_UNSTARTED, HT_PHASE_PASSIVE) || !join())
        return false;
    ht_identity.late = true;
    ht_unwind_prepare();
    log_start();
    return true;
}
