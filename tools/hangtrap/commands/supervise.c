#include "tools/hangtrap/commands/supervise.h"

#include "common/task.h"
#include "tools/hangtrap/commands/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITNESS_MS 100 /* for a signal to the whole group to reach the witness too */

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

pid_t ht_fork_dependent(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        raise(SIGKILL);
    return child;
}

/* The command shares our process group, so it has its own copy of a signal from the terminal, from kill of
 * the group, or from a batch system; and a second one makes mpirun quit before its ranks can log. Nothing in
 * a signal says to whom else it went, so an idle process of the group passes on the numbers of those that it
 * gets. */
struct witness {
    pid_t pid;
    int numbers;
};

static struct witness start_witness(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (struct witness){-1, -1};

    struct witness witness = {ht_fork_dependent(), ends[0]};
    if (witness.pid == 0) {
        /* A signal that is aimed at us by name must not look as if it went to the group. */
        char words[4096];
        ssize_t length = ht_read_file("/proc/self/cmdline", words, sizeof words);
        memset(program_invocation_name, 0, length > 0 ? (size_t)length : 0);
        prctl(PR_SET_NAME, "witness");
        for (char number;;)
            if ((number = (char)sigwaitinfo(&awaited, NULL)) > 0 && write(ends[1], &number, 1) != 1)
                _exit(1);
    }
    close(ends[1]);
    return witness;
}

static bool went_to_group(int signal, const struct witness *witness)
{
    static bool seen[NSIG];
    struct pollfd news = {witness->numbers, POLLIN, 0};
    unsigned char number;
    sigset_t same;

    while (poll(&news, 1, seen[signal] ? 0 : WITNESS_MS) == 1 && read(news.fd, &number, 1) == 1)
        seen[number % NSIG] = true;
    if (!seen[signal])
        return false;
    seen[signal] = false;

    /* timeout signals us and then the group, which is still one request. */
    sigemptyset(&same);
    sigaddset(&same, signal);
    sigtimedwait(&same, NULL, &(struct timespec){0});
    return true;
}

static bool should_relay(const siginfo_t *info, pid_t child, const struct witness *witness)
{
    bool has_copy = went_to_group(info->si_signo, witness) && getpgid(child) == getpgrp();
    return !has_copy && (info->si_code == SI_KERNEL || info->si_pid != child);
}

static void end_helper(pid_t pid)
{
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
}

int ht_supervise(char **argv, void (*monitor)(int), int argument)
{
    sigemptyset(&awaited);
    for (size_t i = 0; i < HT_COUNT(awaited_signals); i++)
        sigaddset(&awaited, awaited_signals[i]);
    sigprocmask(SIG_BLOCK, &awaited, &original_mask);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL); /* ignoring it would discard the status */

    struct witness witness = start_witness();
    pid_t child = ht_fork_dependent();
    if (child < 0)
        return -1;
    if (child == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
        ht_exec(argv);
    }

    pid_t monitoring = monitor ? ht_fork_dependent() : -1;
    if (monitoring == 0) {
        monitor(argument);
        _exit(0);
    }

    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(&awaited, &info);
        if (number > 0 && number != SIGCHLD && should_relay(&info, child, &witness))
            kill(child, number);
    }
    end_helper(witness.pid);
    end_helper(monitoring);
    close(witness.numbers);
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
