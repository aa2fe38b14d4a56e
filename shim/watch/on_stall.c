#include "shim/watch/on_stall.h"

#include "shim/base/api.h"
#include "shim/base/system.h"
#include "shim/log/directory.h"
#include "shim/log/log.h"
#include "shim/log/queue.h"
#include "shim/state/process.h"
#include "shim/watch/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_VARIABLES 1024
#define LIMIT_MS 30000

static bool requested;
static unsigned requested_call;
static int64_t requested_ms;

/* Shared with the supervisor, until it has been collected. */
static struct {
    struct ht_helper supervisor;
    char details[HT_FILE_PATH_MAX + 768];
    char *environment[MAX_VARIABLES];
    int error;
} run;

void ht_on_stall_request(unsigned call, int64_t milliseconds)
{
    if (!ht_settings.on_stall[0])
        return;
    requested_ms = milliseconds;
    requested_call = call;
    HT_STORE(requested, true);
    ht_queue_ring();
}

static void build_environment(unsigned call)
{
    char path[HT_FILE_PATH_MAX], rank[16], pid[16], seconds[24];
    const char *const details[][2] = {
        {"DIR", ht_directory_path(path, "", "")},
        {"HOST", ht_identity.host},
        {"RANK", HT_FORMAT(rank, "%d", ht_identity.launch.rank)},
        {"PID", HT_FORMAT(pid, "%d", ht_identity.pid)},
        {"CALL", ht_call_info(call)->name},
        {"SECONDS", HT_FORMAT(seconds, "%ld", (long)(requested_ms / 1000))},
    };
    struct ht_text text = HT_TEXT(run.details);
    size_t count = 0;

    for (; count < HT_COUNT(details); count++) {
        run.environment[count] = run.details + text.length;
        ht_text_format(&text, "HANGTRAP_STALL_%s=%s", details[count][0], details[count][1]);
        ht_text_bytes(&text, "", 1);
    }
    for (char **entry = environ; entry && *entry && count < MAX_VARIABLES - 1; entry++)
        if (!ht_starts_with(*entry, "LD_PRELOAD="))
            run.environment[count++] = *entry;
    run.environment[count] = NULL;
}

/* A process of its own, because the program's child must not be the job's: the job would get its SIGCHLD,
 * and its wait would collect it. It also outlives an abort, to enforce the limit. */
static void supervise(void *context __attribute__((unused)))
{
    char *arguments[] = {ht_settings.on_stall, NULL};
    int64_t timeout = ht_shortest_timeout(&ht_settings) * 5;
    int64_t deadline = ht_now_ms() + (timeout < 5000 ? 5000 : timeout < LIMIT_MS ? timeout : LIMIT_MS);
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t child;

    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd); /* a launcher waits for whoever holds its pipes */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        open("/dev/null", O_RDWR);
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    int error = posix_spawnp(&child, arguments[0], NULL, &attributes, arguments, run.environment);
    if (error) {
        HT_STORE(run.error, error);
        ht_queue_ring();
        return;
    }
    while (syscall(SYS_wait4, child, NULL, WNOHANG, NULL) == 0) {
        if (ht_now_ms() >= deadline) {
            kill(-child, SIGKILL);
            HT_STORE(run.error, ETIMEDOUT);
            return;
        }
        ht_sleep_ms(50);
    }
}

void ht_on_stall_run(void)
{
    int error = HT_SWAP(run.error, 0);

    if (error)
        ht_warn("on-stall", "HANGTRAP_ON_STALL program %s failed: %s", ht_settings.on_stall,
                ht_errno_name(error));
    if (!ht_helper_is_done(&run.supervisor) || !HT_SWAP(requested, false))
        return;
    build_environment(requested_call);
    if (!ht_helper_start(&run.supervisor, supervise, NULL))
        run.error = errno;
}
