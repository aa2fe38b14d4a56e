/* Proves the whole chain on this node: a process stalls, the shim ends it, and the report names the caller.
 */
#include "common/logformat.h"
#include "tools/hangtrap/commands/check.h"
#include "tools/hangtrap/commands/command.h"
#include "tools/hangtrap/commands/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLER "hangtrap_stall_on_purpose"

enum { STALL_SECONDS = 30, OPEN_DIRECTORIES = 4 };

int ht_stall_on_purpose(void)
{
    int (*stall)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, CALLER);
    if (!stall)
        return ht_usage_error("doctor", HT_STALL_OPTION " is for the self-test's own use");
    if (!dlopen("libhangtrap.so", RTLD_LAZY | RTLD_NOLOAD))
        return ht_error("the library is not loaded");
    alarm(STALL_SECONDS);
    return stall();
}

/* Runs this command again. Returns its wait status, or -1, and gives the start of all that it printed. */
static int run_self(char *const *argv, char *const *environment, char *output, size_t size)
{
    int ends[2], status = -1;
    size_t length = 0;
    output[0] = '\0';
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0)
            execve("/proc/self/exe", argv, environment);
        _exit(127);
    }
    close(ends[1]);
    for (ssize_t got; (got = read(ends[0], output + length, size - 1 - length)) > 0;)
        length += got;
    output[length] = '\0';
    close(ends[0]);
    if (child > 0)
        waitpid(child, &status, 0);
    return status;
}

static void stall_and_report(const char *preload, const char *logs)
{
    /* With none of the launcher's variables, `srun hangtrap doctor` tests each node alone. */
    const char *search = getenv("LD_LIBRARY_PATH");
    const char *environment[] = {ht_sprintf("LD_PRELOAD=%s", preload),
                                 ht_sprintf("HANGTRAP_DIR=%s", logs),
                                 "HANGTRAP_TIMEOUT=500ms",
                                 "HANGTRAP_GRACE=100ms",
                                 "HANGTRAP_ACTION=abort",
                                 search ? ht_sprintf("LD_LIBRARY_PATH=%s", search) : NULL,
                                 NULL};
    static char output[65536];

    int status = run_self((char *[]){"hangtrap", "doctor", HT_STALL_OPTION, NULL}, (char **)environment,
                          output, sizeof(output));
    if (!WIFEXITED(status) || WEXITSTATUS(status) != HT_EXIT_STALLED) {
        ht_observe(HT_BROKEN, "the library did not end a stalled process%s%.*s", output[0] ? ": " : "",
                   (int)strcspn(output, "\n"), output);
        return;
    }
    status = run_self((char *[]){"hangtrap", "report", "--format=json", (char *)logs, NULL}, environ, output,
                      sizeof(output));
    if (WIFEXITED(status) && WEXITSTATUS(status) == HT_EXIT_FINDINGS && strstr(output, CALLER))
        ht_observe(HT_SOUND, "a stalled process was caught and ended, and the report names its caller");
    else
        ht_observe(HT_BROKEN, "a stalled process was ended, but the report lacks its stack");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void ht_check_shim(const struct ht_settings *settings)
{
    (void)settings;
    const char *shim = ht_find_library("libhangtrap.so");
    const char *helper = shim ? ht_find_library("hangtrap-selftest.so") : NULL;
    const char *temporary = ht_environment_get(environ, "TMPDIR");
    char *logs = (char *)ht_sprintf("%s/hangtrap-doctor-XXXXXX", temporary ? temporary : "/tmp");

    if (!helper) {
        ht_observe(HT_BROKEN, "this copy of hangtrap cannot be preloaded; install it again");
    } else if (!mkdtemp(logs)) {
        ht_observe(HT_BROKEN, "cannot create %s: %s; set TMPDIR", logs, strerror(errno));
    } else {
        stall_and_report(ht_sprintf("%s:%s", shim, helper), logs);
        nftw(logs, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    }
}
