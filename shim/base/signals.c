#include "shim/base/signals.h"

#include "shim/base/system.h"

#include <sys/syscall.h>
#include <unistd.h>

static size_t smallest_stack = SIZE_MAX;

static void restore_default(int signal)
{
    uint64_t action[4] = {0}; /* the kernel's structure; all zeros is SIG_DFL */
    syscall(SYS_rt_sigaction, signal, action, NULL, sizeof(uint64_t));
}

static void mask_one(int how, int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    pthread_sigmask(how, &set, NULL);
}

void ht_die_by(int signal)
{
    restore_default(signal);
    mask_one(SIG_UNBLOCK, signal);
    syscall(SYS_tgkill, getpid(), ht_gettid(), signal);
}

void ht_die_on_return(int signal, siginfo_t *info, void *context)
{
    if (!info || !context) { /* called by a handler that chains with one argument */
        ht_die_by(signal);
        return;
    }
    mask_one(SIG_BLOCK, signal);
    restore_default(signal);
    sigdelset(&((ucontext_t *)context)->uc_sigmask, signal);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), ht_gettid(), signal, info) != 0)
        syscall(SYS_tgkill, getpid(), ht_gettid(), signal);
}

const char *ht_signal_name(int signal)
{
    static const char names[SIGTERM + 1][8] = {
        [SIGINT] = "SIGINT", [SIGILL] = "SIGILL",   [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",
        [SIGFPE] = "SIGFPE", [SIGSEGV] = "SIGSEGV", [SIGTERM] = "SIGTERM"};
    return signal > 0 && signal <= SIGTERM ? names[signal] : "";
}

bool ht_note_alternate_stack(size_t size)
{
    for (size_t seen; size < (seen = HT_LOAD(smallest_stack));)
        if (HT_CAS(smallest_stack, seen, size))
            return true;
    return false;
}

int ht_onstack_if_room(size_t needed)
{
    return HT_LOAD(smallest_stack) >= needed ? SA_ONSTACK : 0;
}
