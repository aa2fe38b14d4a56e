/* Puts the shim's handlers in front of the program's, which goes on seeing only its own through sigaction,
 * signal and their kin. Any context unless noted. */
#ifndef HT_DISPOSITIONS_H
#define HT_DISPOSITIONS_H

#include <signal.h>
#include <stdbool.h>

typedef void ht_handler(int signal, siginfo_t *info, void *context);

/* The next sigaction after the shim's. */
int ht_real_sigaction(int signal, const struct sigaction *action, struct sigaction *former);

/* Constructor. Finds libc's functions now, since programs call these from their handlers. */
void ht_dispositions_bind(void);

/* Constructor, and a forked child: this process owns the dispositions kept here. */
void ht_dispositions_claim(int pid);

/* Slow path. From now on `handler` gets `signal` first, unless the program ignores it. */
void ht_disposition_front(int signal, ht_handler *handler);

/* Undoes that. */
void ht_disposition_withdraw(int signal);

/* Watchdog. Gives `handler` a real-time signal that the program leaves at its default, and returns it, or 0.
 * The program goes on seeing the default, and may take the signal back; the next call then chooses another.
 */
int ht_disposition_borrow(ht_handler *handler);

/* Notes that some thread has an alternate stack of the program's, with `size` bytes. */
void ht_dispositions_note_stack(size_t size);

/* Returns SA_ONSTACK if every alternate stack has room for a handler of the shim's, else 0. */
int ht_onstack_if_safe(void);

/* Returns what the program believes that a fronted signal does. */
struct sigaction ht_disposition_of(int signal);

bool ht_is_handler(const struct sigaction *action);

/* Signal handler. Calls the program's handler as the kernel would have. */
void ht_disposition_call(const struct sigaction *action, int signal, siginfo_t *info, void *context);

/* Ends the process by a signal's default action, now. */
void ht_die_by(int signal);

/* Signal handler. The same when the handler returns, so that a core file shows the place of the fault. */
void ht_die_on_return(int signal, siginfo_t *info, void *context);

/* Returns a name such as "SIGSEGV" for the signals that the shim fronts. */
const char *ht_signal_name(int signal);

#endif
