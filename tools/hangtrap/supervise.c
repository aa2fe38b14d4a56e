#include "tools/hangtrap/supervise.h"

#include "tools/hangtrap/command.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int awaited_signals[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                      SIGUSR2, SIGALRM, SIGXCPU, SIGURG,  SIGCONT};
static sigset_t awaited, original_mask;

void ht_exec(char **argv)
{
    execvp(argv[0], argv);
    int error = errno;
    ht_error("cannot run '%s': %s", argv[0], strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

/* The command shares our process group, so it has its own copy of what the terminal's keys send. A second
 * SIGINT would make mpirun quit without cleaning up. */
static bool should_relay(const siginfo_t *info, pid_t child)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo != SIGINT && info->si_signo != SIGQUIT;
    return info->si_pid != child;
}

int ht_supervise(char **argv)
{
    sigemptyset(&awaited);
    for (size_t i = 0; i < HT_COUNT(awaited_signals); i++)
        sigaddset(&awaited, awaited_signals[i]);
    sigprocmask(SIG_BLOCK, &awaited, &original_mask);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL); /* ignoring it would discard the status */

    pid_t parent = getpid(), child = fork();
    if (child < 0)
        return -1;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            raise(SIGKILL);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
        ht_exec(argv);
    }

    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(&awaited, &info);
        if (number > 0 && number != SIGCHLD && should_relay(&info, child))
            kill(child, number);
    }
    return status;
}

void ht_restore_signals(void)
{
    while (sigtimedwait(&awaited, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

void ht_exit_like(int status)
{
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));

    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    _exit(128 + WTERMSIG(status));
}
