#include "shim/signal/dispositions.h"

#include "shim/base/system.h"
#include "shim/elf/libc.h"
#include "shim/elf/real.h"
#include "shim/stack/interrupt.h"
#include "shim/stack/python.h"
#include "shim/state/process.h"
#include "shim/watch/rank.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_FRONTED SIGTERM
#define VERSIONS 4
#define ANY_HANDLER_BYTES ((size_t)256 * 1024)

/* A handler may read a disposition while another thread, or the code that it interrupted, sets one; so each
 * is written to a fresh place and then published. */
static struct fronted {
    ht_handler *handler;
    unsigned next, current;
} fronted[LAST_FRONTED + 1];
static struct sigaction versions[VERSIONS][LAST_FRONTED + 1];

static int owner; /* a vfork child shares this memory, but has dispositions of its own */

static uint64_t interrupting; /* bit n - 1: siginterrupt has said that signal n does not restart calls */

void ht_dispositions_claim(int pid)
{
    owner = pid;
}

bool ht_is_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

struct sigaction ht_disposition_of(int signal)
{
    return versions[HT_LOAD(fronted[signal].current)][signal];
}

/* An overflow can be seen only from an alternate stack. But the flag holds for every thread, and must not
 * move a handler to a stack that the program sized for some other one. */
static int onstack_for(int signal, const struct sigaction *wanted)
{
    return signal == SIGSEGV
               ? ht_onstack_if_room(ht_is_handler(wanted) ? ANY_HANDLER_BYTES : HT_HANDLER_BYTES)
               : 0;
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
    if (ht_note_alternate_stack(size) && is_fronted(SIGSEGV) && getpid() == owner)
        ht_disposition_front(SIGSEGV, fronted[SIGSEGV].handler);
}

ht_handler *ht_disposition_deliver(const struct sigaction *action, int signal)
{
    if ((unsigned)action->sa_flags & SA_RESETHAND) {
        struct sigaction reset = *action;
        int saved = errno;
        reset.sa_handler = SIG_DFL;
        install(signal, &reset, NULL);
        errno = saved;
    }
    /* With or without SA_SIGINFO, the kernel passes all three. */
    return action->sa_sigaction;
}

static int change(int signal, const struct sigaction *action, struct sigaction *former)
{
    if (ht_interrupt_is_borrowed(signal))
        return ht_interrupt_exchange(signal, action, former);
    return is_fronted(signal) ? exchange(signal, action, former) : ht_real_sigaction(signal, action, former);
}

/* A handler that only sets itself again does not count, since it runs where no thread can be started. */
static bool is_new_handler(int signal, const struct sigaction *action)
{
    struct sigaction present;
    return action && ht_is_handler(action) && change(signal, NULL, &present) == 0 &&
           present.sa_handler != action->sa_handler;
}

/* Nor can one be started in any other handler, which runs with its signal blocked. */
static bool may_be_in_handler(void)
{
    sigset_t mask;
    sigemptyset(&mask);
    return pthread_sigmask(SIG_BLOCK, NULL, &mask) != 0 || !sigisemptyset(&mask);
}

HT_EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *former)
{
    if (signal == SIGTERM && ht_identity.forked && is_new_handler(signal, action) && !may_be_in_handler())
        ht_rank_check_forked();
    /* Python gives up SIGINT just before it frees its modules, and with them any traceback. */
    if (signal == SIGINT && action && action->sa_handler == SIG_DFL)
        ht_python_log_exception();
    return change(signal, action, former);
}

/* libc's signal functions reach the kernel without calling the sigaction above. */
static sighandler_t set_simple(sighandler_t (*real)(int, sighandler_t), int signal, sighandler_t handler,
                               int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, former;

    if (!(is_fronted(signal) || ht_interrupt_is_borrowed(signal)) || handler == SIG_ERR)
        return real(signal, handler);
    if (flags & SA_RESTART)
        sigaddset(&action.sa_mask, signal);
    if (HT_LOAD(interrupting) >> (signal - 1) & 1)
        action.sa_flags &= ~SA_RESTART;
    return change(signal, &action, &former) == 0 ? former.sa_handler : SIG_ERR;
}

/* libc keeps this for its own signal function, where the shim cannot read it. */
HT_EXPORT int siginterrupt(int number, int interrupts)
{
    struct sigaction action;
    int result = ((int (*)(int, int))ht_real_of_libc("siginterrupt"))(number, interrupts);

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
    return set_simple(HT_LIBC(signal), number, handler, SA_RESTART);
}

HT_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return set_simple(HT_LIBC(sysv_signal), number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}

/* What "signal" means to a program compiled with -std=c11 and the like. */
HT_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_simple(HT_LIBC(sysv_signal), number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}
