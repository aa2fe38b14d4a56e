#include "shim/signal/dispositions.h"

#include "shim/real.h"
#include "shim/slot.h"
#include "shim/system.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_FRONTED SIGTERM
#define VERSIONS 4
#define OWN_HANDLER_BYTES ((size_t)24 * 1024) /* with the kernel's frame, which AMX takes past 10 KiB */
#define ANY_HANDLER_BYTES ((size_t)256 * 1024)

/* A handler may read a disposition while another thread, or the code that it interrupted, sets one; so each
 * is written to a fresh place and then published. */
static struct fronted {
    ht_handler *handler;
    unsigned next, current;
} fronted[LAST_FRONTED + 1] HT_EARLY;
static struct sigaction versions[VERSIONS][LAST_FRONTED + 1] HT_EARLY_AT_FRONT;

/* The real-time signal that the shim sends itself, and what the program believes of it: always the default.
 */
static int borrowed_signal HT_EARLY;
static struct {
    ht_handler *handler;
    struct sigaction believed;
} borrowed;

static int owner HT_EARLY; /* a vfork child shares this memory, but has dispositions of its own */

static size_t smallest_stack = SIZE_MAX;
static uint64_t interrupting; /* bit n - 1: siginterrupt has said that signal n does not restart calls */

static __typeof__(sigaction) *real_sigaction(void)
{
    static __typeof__(sigaction) *real HT_EARLY;
    if (!real)
        real = ht_real_find("sigaction", NULL, NULL);
    return real;
}

int ht_real_sigaction(int signal, const struct sigaction *action, struct sigaction *former)
{
    return real_sigaction()(signal, action, former);
}

void ht_dispositions_claim(int pid)
{
    owner = pid;
}

const char *ht_signal_name(int signal)
{
    static const char names[LAST_FRONTED + 1][8] = {
        [SIGINT] = "SIGINT", [SIGILL] = "SIGILL",   [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",
        [SIGFPE] = "SIGFPE", [SIGSEGV] = "SIGSEGV", [SIGTERM] = "SIGTERM"};
    return signal > 0 && signal <= LAST_FRONTED ? names[signal] : "";
}

bool ht_is_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

struct sigaction ht_disposition_of(int signal)
{
    return versions[HT_LOAD(fronted[signal].current)][signal];
}

int ht_onstack_if_safe(void)
{
    return HT_LOAD(smallest_stack) >= OWN_HANDLER_BYTES ? SA_ONSTACK : 0;
}

/* An overflow can be seen only from an alternate stack. But the flag holds for every thread, and must not
 * move a handler to a stack that the program sized for some other one. */
static int onstack_for(int signal, const struct sigaction *wanted)
{
    if (signal != SIGSEGV || (ht_is_handler(wanted) && HT_LOAD(smallest_stack) < ANY_HANDLER_BYTES))
        return 0;
    return ht_onstack_if_safe();
}

/* Makes `wanted` the program's disposition. An ignored signal is really ignored, since only that survives
 * exec. */
static int install_as_owner(int signal, const struct sigaction *wanted, struct sigaction *former)
{
    struct fronted *entry = &fronted[signal];
    struct sigaction real = *wanted;

    if (wanted->sa_handler == SIG_IGN || wanted->sa_sigaction == entry->handler)
        return ht_real_sigaction(signal, wanted, former);

    unsigned version = (HT_ADD(entry->next, 1) - 1) % VERSIONS;
    versions[version][signal] = *wanted;
    HT_STORE(entry->current, version);
    if (wanted->sa_handler == SIG_DFL) {
        sigfillset(&real.sa_mask);
        real.sa_flags = SA_RESTART;
    }
    real.sa_sigaction = entry->handler;
    real.sa_flags = (int)((unsigned)real.sa_flags & ~SA_RESETHAND) | SA_SIGINFO | onstack_for(signal, wanted);
    return ht_real_sigaction(signal, &real, former);
}

static int install(int signal, const struct sigaction *wanted, struct sigaction *former)
{
    return (getpid() == owner ? install_as_owner : ht_real_sigaction)(signal, wanted, former);
}

static bool is_fronted(int signal)
{
    return signal > 0 && signal <= LAST_FRONTED && HT_LOAD(fronted[signal].handler);
}

static bool is_borrowed(int signal)
{
    struct sigaction real;
    return signal > 0 && signal == HT_LOAD(borrowed_signal) && ht_real_sigaction(signal, NULL, &real) == 0 &&
           real.sa_sigaction == borrowed.handler;
}

/* Returns false, and undoes it, if the program has set the signal since the caller looked. */
static bool replace(int signal, const struct sigaction *ours)
{
    struct sigaction former;

    if (ht_real_sigaction(signal, ours, &former) != 0)
        return false;
    if (former.sa_handler == SIG_DFL || former.sa_sigaction == ours->sa_sigaction)
        return true;
    ht_real_sigaction(signal, &former, NULL);
    return false;
}

int ht_disposition_borrow(ht_handler *handler)
{
    struct sigaction ours = {.sa_sigaction = handler,
                             .sa_flags = SA_SIGINFO | SA_RESTART | ht_onstack_if_safe()};
    struct sigaction present;

    sigfillset(&ours.sa_mask);
    if (is_borrowed(borrowed_signal) && replace(borrowed_signal, &ours))
        return borrowed_signal;
    for (int signal = SIGRTMAX - 5; signal > SIGRTMIN + 8; signal--) {
        if (ht_real_sigaction(signal, NULL, &present) != 0 || present.sa_handler != SIG_DFL)
            continue;
        borrowed.handler = handler;
        borrowed.believed = present;
        HT_STORE(borrowed_signal, signal);
        if (replace(signal, &ours))
            return signal;
    }
    return 0;
}

/* The program takes the signal back with anything but the default. Ignoring it first discards one of the
 * shim's that is still on its way. */
static int exchange_borrowed(int signal, const struct sigaction *action, struct sigaction *former)
{
    struct sigaction believed = borrowed.believed, ignore = {.sa_handler = SIG_IGN};

    if (action && action->sa_handler == SIG_DFL && getpid() == owner)
        borrowed.believed = *action;
    else if (action &&
             (ht_real_sigaction(signal, &ignore, NULL) != 0 || ht_real_sigaction(signal, action, NULL) != 0))
        return -1;
    if (former)
        *former = believed;
    return 0;
}

static int exchange(int signal, const struct sigaction *action, struct sigaction *former)
{
    struct sigaction believed = ht_disposition_of(signal), real;
    int result = action ? install(signal, action, &real) : ht_real_sigaction(signal, NULL, &real);

    if (result == 0 && former)
        *former = real.sa_sigaction == fronted[signal].handler ? believed : real;
    return result;
}

void ht_disposition_front(int signal, ht_handler *handler)
{
    struct sigaction present;

    HT_STORE(fronted[signal].handler, handler);
    if (exchange(signal, NULL, &present) == 0)
        install_as_owner(signal, &present, NULL);
}

void ht_disposition_withdraw(int signal)
{
    struct sigaction present;

    if (is_fronted(signal) && exchange(signal, NULL, &present) == 0)
        ht_real_sigaction(signal, &present, NULL);
    HT_STORE(fronted[signal].handler, NULL);
}

void ht_dispositions_note_stack(size_t size)
{
    for (size_t seen; size < (seen = HT_LOAD(smallest_stack));)
        if (HT_CAS(smallest_stack, seen, size) && is_fronted(SIGSEGV) && getpid() == owner)
            ht_disposition_front(SIGSEGV, fronted[SIGSEGV].handler);
}

void ht_disposition_call(const struct sigaction *action, int signal, siginfo_t *info, void *context)
{
    if ((unsigned)action->sa_flags & SA_RESETHAND) {
        struct sigaction reset = *action;
        int saved = errno;
        reset.sa_handler = SIG_DFL;
        install(signal, &reset, NULL);
        errno = saved;
    }
    /* With or without SA_SIGINFO, the kernel passes all three. */
    action->sa_sigaction(signal, info, context);
}

static void restore_default(int signal)
{
    struct sigaction fatal = {.sa_handler = SIG_DFL};
    ht_real_sigaction(signal, &fatal, NULL);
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

static int change(int signal, const struct sigaction *action, struct sigaction *former)
{
    if (is_borrowed(signal))
        return exchange_borrowed(signal, action, former);
    return is_fronted(signal) ? exchange(signal, action, former) : ht_real_sigaction(signal, action, former);
}

HT_EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *former)
{
    return change(signal, action, former);
}

/* libc's signal functions reach the kernel without calling the sigaction above. */
static sighandler_t set_simple(const char *name, sighandler_t (**real)(int, sighandler_t), int signal,
                               sighandler_t handler, int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, former;

    if (!(is_fronted(signal) || is_borrowed(signal)) || handler == SIG_ERR) {
        if (!*real)
            *real = ht_real_find(name, NULL, NULL);
        return (*real)(signal, handler);
    }
    if (flags & SA_RESTART)
        sigaddset(&action.sa_mask, signal);
    if (HT_LOAD(interrupting) >> (signal - 1) & 1)
        action.sa_flags &= ~SA_RESTART;
    return change(signal, &action, &former) == 0 ? former.sa_handler : SIG_ERR;
}

static HT_EARLY sighandler_t (*real_signal)(int, sighandler_t), (*real_sysv_signal)(int, sighandler_t);

void ht_dispositions_bind(void)
{
    real_signal = ht_real_find("signal", NULL, NULL);
    real_sysv_signal = ht_real_find("sysv_signal", NULL, NULL);
    real_sigaction();
}

/* libc keeps this for its own signal function, where the shim cannot read it. */
HT_EXPORT int siginterrupt(int number, int interrupts)
{
    static int (*real)(int, int);
    struct sigaction action;

    if (!real)
        real = ht_real_find("siginterrupt", NULL, NULL);
    int result = real(number, interrupts);
    if (result != 0)
        return result;
    uint64_t bit = UINT64_C(1) << (number - 1);
    HT_STORE(interrupting, interrupts ? interrupting | bit : interrupting & ~bit);
    if (!is_fronted(number) || exchange(number, NULL, &action) != 0)
        return 0;
    action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    return exchange(number, &action, NULL);
}

HT_EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    return set_simple("signal", &real_signal, number, handler, SA_RESTART);
}

HT_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return set_simple("sysv_signal", &real_sysv_signal, number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}

/* What "signal" means to a program compiled with -std=c11 and the like. */
HT_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_simple("sysv_signal", &real_sysv_signal, number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}
