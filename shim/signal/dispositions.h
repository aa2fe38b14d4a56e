/* Puts the shim's handlers in front of the program's, which goes on seeing only its own through sigaction,
 * signal and their kin. Any context unless noted. */
#ifndef HT_DISPOSITIONS_H
#define HT_DISPOSITIONS_H

#include "shim/base/signals.h"

/* Constructor, and a forked child: this process owns the dispositions kept here. */
void ht_dispositions_claim(int pid);

/* Slow path. From now on `handler` gets `signal` first, unless the program ignores it. */
void ht_disposition_front(int signal, ht_handler *handler);

/* Undoes that. */
void ht_disposition_withdraw(int signal);

/* Notes that some thread has an alternate stack of the program's, with `size` bytes. */
void ht_dispositions_note_stack(size_t size);

/* Returns what the program believes that a fronted signal does. */
struct sigaction ht_disposition_of(int signal);

bool ht_is_handler(const struct sigaction *action);

/* Signal handler. Does what the kernel would before it runs the program's handler, and returns that. */
ht_handler *ht_disposition_deliver(const struct sigaction *action, int signal);

#endif
