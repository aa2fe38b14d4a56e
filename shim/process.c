#include "shim/process.h"

#include "shim/keep.h"
#include "shim/loader.h"
#include "shim/log.h"
#include "shim/log/directory.h"
#include "shim/log/queue.h"
#include "shim/log/records.h"
#include "shim/log/writer.h"
#include "shim/node/neighbours.h"
#include "shim/node/segment.h"
#include "shim/node/table.h"
#include "shim/signal/dispositions.h"
#include "shim/signal/faults.h"
#include "shim/signal/termination.h"
#include "shim/system.h"
#include "shim/threads.h"
#include "shim/unwind/unwind.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define DOOM_MS 8000
#define STARTING_MS 2000

struct ht_settings ht_settings;
struct ht_identity ht_identity HT_EARLY;

enum { UNSTARTED, STARTING, WATCHED, PASSIVE };
static uint32_t phase HT_EARLY;
static bool identified; /* it outlives a fork */
static bool forked, owes_unwinders;
static int first_pid HT_EARLY; /* of the process that loaded the program: those forked from it are one run */
static HT_EARLY uint32_t end_logged, left, doomed_by;

bool ht_early_switch(const char *name, bool fallback)
{
    const char *value = ht_environment_get(environ, name);
    if (!value)
        return fallback;

    struct ht_settings scratch;
    char ignored[1];
    struct ht_text complaint = HT_TEXT(ignored);
    const struct ht_setting *setting = ht_setting_find(name);
    return ht_setting_parse(setting, value, &scratch, &complaint)
               ? *(int *)((char *)&scratch + setting->offset)
               : fallback;
}

bool ht_disabled(void)
{
    static int known HT_EARLY; /* 1 + the answer */

    if (!known && environ)
        known = 1 + ht_early_switch("HANGTRAP_DISABLE", false);
    return known == 2;
}

static void name_job(void)
{
    struct ht_launch *launch = &ht_identity.launch;

    if (ht_settings.job[0])
        HT_FORMAT(launch->job, "%s", ht_settings.job);
    else if (!launch->launcher)
        HT_FORMAT(launch->job, "%s-%s-%d", ht_identity.program, ht_identity.host, first_pid);
    ht_make_file_name(launch->job);
}

static void identify(void)
{
    struct utsname system;
    char relative[HT_PATH_MAX];

    if (identified)
        return;
    identified = true;
    ht_settings_load(&ht_settings, environ, NULL, NULL);
    ht_identity_begin();
    HT_FORMAT(ht_identity.host, "%s",
              uname(&system) == 0 && system.nodename[0] ? system.nodename : "unknown");
    ht_make_file_name(ht_identity.host);
    HT_FORMAT(ht_identity.program, "%s", program_invocation_short_name);
    ht_launch_detect(&ht_identity.launch, environ);
    name_job();

    /* Against the directory that the process started in, which all ranks share and it may have left. */
    HT_FORMAT(relative, "%s", ht_settings.dir + (strncmp(ht_settings.dir, "./", 2) == 0 ? 2 : 0));
    if (ht_settings.dir[0] != '/' && ht_identity.start_directory[0] == '/')
        HT_FORMAT(ht_settings.dir, "%s/%s", ht_identity.start_directory, relative);
}

void ht_identity_begin(void)
{
    if (!ht_identity.pid)
        first_pid = ht_identity.pid = getpid();
    if (!ht_identity.start_directory[0] &&
        !getcwd(ht_identity.start_directory, sizeof ht_identity.start_directory))
        ht_identity.start_directory[0] = '\0';
}

static void warn_of_setting(const char *message, void *context __attribute__((unused)))
{
    ht_warn(message, "%s", message);
}

static bool join(void)
{
    struct ht_settings scratch;

    identify();
    ht_records_reset();
    ht_directory_reset();
    if (!ht_table_join())
        return false;
    ht_settings_load(&scratch, environ, warn_of_setting, NULL);
    return true;
}

static void log_start(bool tried_unwinders)
{
    char buffer[768];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "start");
    ht_json_string(&json, "program", ht_identity.program);
    ht_json_int(&json, "size", ht_identity.launch.size);
    if (ht_identity.launch.launcher)
        ht_json_string(&json, "launcher", ht_identity.launch.launcher);
    ht_json_string(&json, "unwinder", ht_unwinder_name());
    if (forked)
        ht_json_bool(&json, "forked", true);
    if (ht_identity.late)
        ht_json_bool(&json, "late", true);
    ht_log_event(&json);
    if (!tried_unwinders)
        ht_note("loader", "the loader was busy, so the unwinder is loaded late, and stacks "
                          "may be inferred");
    else if (strcmp(ht_unwinder_name(), "libunwind") != 0)
        ht_note("unwinder", "libunwind is not installed, so libgcc's unwinder is used, and the stacks of "
                            "sleeping threads are inferred");
    ht_log_want_facts();
}

void ht_process_catch_up(void)
{
    ht_keep_catch_up();
    if (HT_LOAD(owes_unwinders) && HT_SWAP(owes_unwinders, false)) {
        int saved = errno;
        HT_STORE(owes_unwinders, !ht_unwind_load(HT_NO_PATIENCE));
        errno = saved;
    }
}

static bool start(void)
{
    if (!join())
        return false;
    ht_faults_guard_table();
    bool tried_unwinders = ht_unwind_load(HT_BRIEF_MS);
    HT_STORE(owes_unwinders, !tried_unwinders);
    if (!ht_threads_start()) {
        ht_say("cannot start the watchdog: %s; this process is not watched", ht_errno_name(errno));
        ht_writer_give_up();
        ht_table_leave();
        return false;
    }
    log_start(tried_unwinders);
    ht_termination_install();
    return true;
}

bool ht_process_start(void)
{
    uint32_t now = HT_LOAD(phase);

    if (now == UNSTARTED && !ht_disabled() && (!ht_identity.pid || getpid() == ht_identity.pid) &&
        HT_CAS(phase, UNSTARTED, STARTING)) {
        int cancellation;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
        HT_STORE(phase, start() ? WATCHED : PASSIVE);
        ht_futex_wake(&phase);
        pthread_setcancelstate(cancellation, NULL);
    }
    /* Bounded: the starting thread may be waiting for the loader's lock, which this one may hold. */
    if (HT_LOAD(phase) == STARTING)
        ht_await(&phase, WATCHED, STARTING_MS);
    return HT_LOAD(phase) == WATCHED;
}

bool ht_process_start_late(void)
{
    if (!HT_CAS(phase, UNSTARTED, PASSIVE) || !join())
        return false;
    ht_identity.late = true;
    ht_unwind_prepare();
    log_start(true);
    return true;
}

bool ht_process_is_watched(void)
{
    return HT_LOAD(phase) == WATCHED && getpid() == ht_identity.pid;
}

void ht_process_forget(void)
{
    forked = identified;
    ht_identity.pid = getpid();
    phase = UNSTARTED;
    end_logged = left = doomed_by = 0;
    ht_table_forget();
}

void ht_process_set_rank(int rank, int size)
{
    ht_identity.launch.rank = rank;
    ht_identity.launch.size = size;
    ht_process->rank = rank;
}

bool ht_process_doom(void)
{
    uint32_t tid = (uint32_t)ht_gettid();
    return HT_CAS(doomed_by, 0, tid) || HT_LOAD(doomed_by) == tid;
}

void ht_process_await_doom(void)
{
    uint32_t tid = HT_LOAD(doomed_by);
    if (tid && tid != (uint32_t)ht_gettid())
        ht_sleep_ms(DOOM_MS);
}

void ht_process_log_end(int code, int signal)
{
    static char buffer[8192] HT_LARGE; /* the caller may be on a small signal stack */

    if (!HT_CAS(end_logged, 0, 1))
        return;
    struct ht_text json = HT_TEXT(buffer);
    ht_log_begin(&json, "exit");
    if (signal)
        ht_json_string(&json, "signal", ht_signal_name(signal));
    else
        ht_json_int(&json, "code", code & 0xff);
    ht_json_totals(&json, ht_process);
    if (ht_queue_dropped())
        ht_json_int(&json, "dropped", ht_queue_dropped());
    ht_log_event(&json);
}

void ht_process_leave(void)
{
    if (!HT_CAS(left, 0, 1))
        return;
    ht_segment_close();
    if (ht_table_leave()) {
        ht_writer_want_state(true);
        ht_log_flush();
    }
}

void ht_process_end(int code, int signal)
{
    if (!ht_process_is_watched())
        return;
    ht_process_log_end(code, signal);
    ht_log_flush();
    ht_process_leave();
}
