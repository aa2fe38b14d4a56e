/* Runs a check apart, with a time limit, because a sick driver hangs whoever asks it. */
#include "tools/hangtrap/commands/check.h"

#include "tools/hangtrap/base/escape.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MS = 5, EXIT_BASE = 64 /* above what a library would exit with */ };

static const struct ht_check *current;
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

enum ht_health ht_run_check(const struct ht_check *check, const struct ht_settings *settings, int64_t limit)
{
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
