/* What every layer needs of signals. Any context. */
#ifndef HT_BASE_SIGNALS_H
#define HT_BASE_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

typedef void ht_handler(int signal, siginfo_t *info, void *context);

/* Ends the process by a signal's default action, now. */
void ht_die_by(int signal);

/* Signal handler. The same when the handler returns, so that a core file shows the place of the fault. */
void ht_die_on_return(int signal, siginfo_t *info, void *context);

/* Returns a name such as "SIGSEGV" for the signals that the shim fronts. */
const char *ht_signal_name(int signal);

/* Notes that some thread has an alternate stack of the program's. Returns true if it is the smallest yet. */
bool ht_note_alternate_stack(size_t size);

/* Returns SA_ONSTACK if every alternate stack has `needed` bytes, else 0. */
int ht_onstack_if_room(size_t needed);

/* What a handler of the shim's needs, with the kernel's frame, which AMX takes past 10 KiB. */
#define HT_HANDLER_BYTES ((size_t)24 * 1024)

#endif
