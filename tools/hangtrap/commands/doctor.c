/* hangtrap doctor: runs each check apart, with a time limit, because a sick driver hangs whoever asks it. */
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/commands/command.h"
#include "tools/hangtrap/commands/doctor.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct check {
    const char *name;
    void (*run)(const struct ht_settings *settings);
} checks[] = {
    {"settings", ht_check_settings}, {"memlock", ht_check_memlock},   {"/dev/shm", ht_check_shared_memory},
    {"libcuda", ht_check_libcuda},   {"adapters", ht_check_adapters}, {"peer memory", ht_check_peer_memory},
    {"UCX", ht_check_ucx},           {"unwinder", ht_check_unwinder}, {"logs", ht_check_log_directory},
    {"self-test", ht_check_shim},
};

enum { DEFAULT_LIMIT_MS = 60000, POLL_MS = 5, EXIT_BASE = 64 /* above what a library would exit with */ };

static const struct check *current;
static enum ht_health worst;

void ht_observe(enum ht_health health, const char *format, ...)
{
    static const char *const labels[] = {"-", "ok", "warn", "FAIL"};
    va_list arguments;
    va_start(arguments, format);
    printf("%-4s  %-11s  %s\n", labels[health], current->name,
           ht_printable(ht_vsprintf(format, arguments), false));
    va_end(arguments);
    fflush(stdout);
    if (health > worst)
        worst = health;
}

/* Polls, and never waits for the killed child, which may be stuck in the kernel. */
static bool wait_within(pid_t child, int64_t limit, int *status)
{
    for (int64_t waited = 0; waited < limit; waited += POLL_MS) {
        if (waitpid(child, status, WNOHANG) == child)
            return true;
        usleep(POLL_MS * 1000);
    }
    kill(child, SIGKILL);
    return false;
}

static enum ht_health run_check(const struct check *check, const struct ht_settings *settings)
{
    /* A call into the driver has stalled when the library would say so; the self-test needs its own time. */
    int64_t limit =
        settings->timeout && check->run == ht_check_libcuda ? settings->timeout : DEFAULT_LIMIT_MS;
    int status;

    current = check;
    worst = HT_ABSENT;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        check->run(settings);
        _exit(EXIT_BASE + (int)worst);
    }
    if (child < 0)
        ht_observe(HT_BROKEN, "cannot start the check: %s", strerror(errno));
    else if (!wait_within(child, limit, &status))
        ht_observe(HT_BROKEN, "no answer in %g s; see dmesg", (double)limit / 1000);
    else if (WIFSIGNALED(status))
        ht_observe(HT_BROKEN, "the check died: %s", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) < EXIT_BASE || WEXITSTATUS(status) > EXIT_BASE + HT_BROKEN)
        ht_observe(HT_BROKEN, "a library ended the check with code %d", WEXITSTATUS(status));
    else
        return WEXITSTATUS(status) - EXIT_BASE;
    return worst;
}

int ht_doctor_main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], HT_STALL_OPTION) == 0)
        return ht_stall_on_purpose();
    if (argc > 1)
        return ht_usage_error("doctor", "unexpected argument '%s'", argv[1]);

    struct ht_settings settings;
    int counts[HT_BROKEN + 1] = {0};
    char host[256] = "";
    ht_settings_load(&settings, environ, NULL, NULL);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < HT_COUNT(checks); i++)
        counts[run_check(&checks[i], &settings)]++;

    gethostname(host, sizeof(host) - 1);
    printf("%s: %d failed, %d with warnings\n", ht_printable(host, false), counts[HT_BROKEN],
           counts[HT_WARNING]);
    return counts[HT_BROKEN] ? HT_EXIT_FINDINGS : HT_EXIT_CLEAN;
}
