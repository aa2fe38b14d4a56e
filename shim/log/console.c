#include "shim/log/console.h"

#include "common/text.h"
#include "shim/base/system.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYS_CLOSE_RANGE 436 /* on every architecture; older headers lack it */
#define CLOSE_RANGE_AFTER_UNSHARING 2

static struct stat original;
static bool has_original;
static __thread bool isolated, usable;

void ht_console_remember(void)
{
    /* libc's fstat passes a constant path, whose page every process would have to fault in. */
    has_original = syscall(SYS_fstat, STDERR_FILENO, &original) == 0;
}

static bool is_original(void)
{
    struct stat now;
    return has_original && fstat(STDERR_FILENO, &now) == 0 && now.st_dev == original.st_dev &&
           now.st_ino == original.st_ino;
}

static bool close_above_stderr(const char *name, void *context __attribute__((unused)))
{
    long fd = strtol(name, NULL, 10);
    char path[48], target[32] = "";
    static const char listing[] = "/proc/";

    /* All but the descriptor of this listing, which its reader closes. */
    if (fd > STDERR_FILENO &&
        (readlink(HT_FORMAT(path, "/proc/thread-self/fd/%ld", fd), target, sizeof target - 1) < 0 ||
         !ht_starts_with(target, listing)))
        close((int)fd);
    return true;
}

bool ht_console_isolate(void)
{
    if (syscall(SYS_CLOSE_RANGE, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_AFTER_UNSHARING) != 0) {
        if (access("/proc/thread-self/fd", R_OK) != 0 || unshare(CLONE_FILES) != 0)
            return false;
        ht_each_entry("/proc/thread-self/fd", close_above_stderr, NULL);
    }
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    usable = is_original();
    if (!usable)
        close(STDERR_FILENO);
    return isolated = true;
}

void ht_console_follow(void)
{
    char theirs[256] = "", ours[256] = "";

    /* By name, since fstat can wait for a file server. With the first thread gone there is no name. */
    if (!isolated || !usable || readlink("/proc/thread-self/fd/2", ours, sizeof ours - 1) < 0)
        return;
    if (readlink("/proc/self/fd/2", theirs, sizeof theirs - 1) < 0 &&
        readlink("/proc/self/cwd", theirs, 1) < 0)
        return;
    if (strcmp(theirs, ours) != 0) {
        usable = false;
        close(STDERR_FILENO);
    }
}

void ht_console_write(const char *bytes, size_t length)
{
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};

    ht_console_follow();
    /* A reader that has stopped reading must not cost the log. */
    if ((isolated ? usable : is_original()) && poll(&output, 1, 100) == 1)
        syscall(SYS_write, STDERR_FILENO, bytes, length);
}

bool ht_console_try(const char *bytes, size_t length)
{
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};

    ht_console_follow();
    return isolated && usable && S_ISFIFO(original.st_mode) && poll(&output, 1, 0) == 1 &&
           syscall(SYS_write, STDERR_FILENO, bytes, length) >= 0;
}
