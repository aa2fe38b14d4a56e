#include "shim/state/process.h"

#include "shim/base/program.h"
#include "shim/base/system.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define ENDING_MS 8000

struct ht_settings ht_settings;
struct ht_identity ht_identity;
uint32_t ht_phase;
int ht_own_tids[HT_OWN_THREADS];

static bool identified; /* it outlives a fork */
static int first_pid;   /* of the process that loaded the program: those forked from it are one run */
static uint32_t ending_thread;

static void name_job(void)
{
    struct ht_launch *launch = &ht_identity.launch;

    if (ht_settings.job[0])
        HT_FORMAT(launch->job, "%s", ht_settings.job);
    else if (launch->singleton)
        HT_FORMAT(launch->job, "%s-%s-%d", launch->singleton_program, ht_identity.host, launch->singleton);
    else if (!launch->launcher)
        HT_FORMAT(launch->job, "%s-%s-%d", ht_identity.program, ht_identity.host, first_pid);
    ht_make_file_name(launch->job);
}

void ht_identify(void)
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
    if (ht_settings.dir[0] != '/' && ht_program.directory[0] == '/')
        HT_FORMAT(ht_settings.dir, "%s/%s", ht_program.directory, relative);
}

void ht_identity_begin(void)
{
    if (!ht_identity.pid)
        first_pid = ht_identity.pid = getpid();
    if (!ht_program.directory[0] && !getcwd(ht_program.directory, sizeof ht_program.directory))
        ht_program.directory[0] = '\0';
}

bool ht_process_is_watched(void)
{
    return HT_LOAD(ht_phase) == HT_PHASE_WATCHED && getpid() == ht_identity.pid;
}

bool ht_process_claim_end(void)
{
    uint32_t tid = (uint32_t)ht_gettid();
    return HT_CAS(ending_thread, 0, tid) || HT_LOAD(ending_thread) == tid;
}

void ht_process_await_end(void)
{
    uint32_t tid = HT_LOAD(ending_thread);
    if (tid && tid != (uint32_t)ht_gettid())
        ht_sleep_ms(ENDING_MS);
}

bool ht_thread_is_ours(int tid)
{
    for (int i = 0; i < HT_OWN_THREADS; i++)
        if (HT_LOAD(ht_own_tids[i]) == tid)
            return true;
    return false;
}

struct listing {
    bool (*visit)(int tid, void *context);
    void *context;
    bool stopped;
};

static bool visit_thread(const char *name, void *context)
{
    struct listing *listing = context;
    int tid = (int)strtol(name, NULL, 10);

    listing->stopped = !ht_thread_is_ours(tid) && !listing->visit(tid, listing->context);
    return !listing->stopped;
}

bool ht_each_thread(bool (*visit)(int tid, void *context), void *context)
{
    struct listing listing = {visit, context, .stopped = true};

    ht_each_entry("/proc/self/task", visit_thread, &listing);
    return !listing.stopped;
}

char ht_thread_state(int tid)
{
    struct ht_task task;
    return (char)(ht_task_read(ht_identity.pid, tid, &task) ? task.state : 'X');
}

int64_t ht_program_cpu_ns(void)
{
    return ht_process_cpu_ns() - ht_thread_cpu_ns(ht_own_tids[HT_THREAD_WATCHDOG]) -
           ht_thread_cpu_ns(ht_own_tids[HT_THREAD_WRITER]);
}

void ht_process_forget(void)
{
    ht_identity.forked = identified;
    ht_identity.pid = getpid();
    ht_phase = HT_PHASE_UNSTARTED;
    ending_thread = 0;
    memset(ht_own_tids, 0, sizeof ht_own_tids);
}
