#include "shim/stack/interrupt.h"

#include "shim/base/system.h"
#include "shim/elf/libc.h"
#include "shim/state/process.h"

#include <unistd.h>

/* The real-time signal that the shim sends itself, and what the program believes of it: always the default.
 */
static int borrowed_signal;
static struct {
    ht_handler *handler;
    struct sigaction believed;
} borrowed;

bool ht_interrupt_is_borrowed(int signal)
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

int ht_interrupt_borrow(ht_handler *handler)
{
    struct sigaction ours = {.sa_sigaction = handler,
                             .sa_flags = SA_SIGINFO | SA_RESTART | ht_onstack_if_room(HT_HANDLER_BYTES)};
    struct sigaction present;

    sigfillset(&ours.sa_mask);
    if (ht_interrupt_is_borrowed(borrowed_signal) && replace(borrowed_signal, &ours))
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
int ht_interrupt_exchange(int signal, const struct sigaction *action, struct sigaction *former)
{
    struct sigaction believed = borrowed.believed, ignore = {.sa_handler = SIG_IGN};

    if (action && action->sa_handler == SIG_DFL && getpid() == ht_identity.pid)
        borrowed.believed = *action;
    else if (action &&
             (ht_real_sigaction(signal, &ignore, NULL) != 0 || ht_real_sigaction(signal, action, NULL) != 0))
        return -1;
    if (former)
        *former = believed;
    return 0;
}
