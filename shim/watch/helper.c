#include "shim/watch/helper.h"

#include "shim/base/system.h"
#include "shim/elf/libc.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES ((size_t)512 * 1024)

static void quit(int signal __attribute__((unused)))
{
    syscall(SYS_exit, 1);
}

static int begin(void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    struct ht_helper *helper = argument;
    struct sigaction quietly = {.sa_handler = quit};
    sigset_t mask;

    /* On older kernels a core dump kills every process that shares the memory. */
    sigfillset(&mask);
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++) {
        ht_real_sigaction(faults[i], &quietly, NULL);
        sigdelset(&mask, faults[i]);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
    helper->work(helper->context);
    return 0;
}

bool ht_helper_start(struct ht_helper *helper, void (*work)(void *context), void *context)
{
    sigset_t all, mask;

    *helper = (struct ht_helper){.work = work, .context = context};
    helper->stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (helper->stack == MAP_FAILED)
        return false;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int pid = clone(begin, (char *)helper->stack + STACK_BYTES, CLONE_VM, helper);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (pid < 0)
        munmap(helper->stack, STACK_BYTES);
    else
        helper->pid = pid;
    return pid > 0;
}

bool ht_helper_is_done(struct ht_helper *helper)
{
    if (helper->pid && syscall(SYS_wait4, helper->pid, NULL, WNOHANG | __WCLONE, NULL) != 0) {
        munmap(helper->stack, STACK_BYTES);
        helper->pid = 0;
    }
    return helper->pid == 0;
}

void ht_helper_run(struct ht_helper *helper, void (*work)(void *context), void *context, int64_t milliseconds)
{
    int64_t deadline = ht_now_ms() + milliseconds;

    if (!ht_helper_start(helper, work, context))
        return;
    while (!ht_helper_is_done(helper)) {
        if (ht_now_ms() >= deadline) {
            kill(helper->pid, SIGKILL);
            return;
        }
        ht_sleep_ms(1);
    }
}
