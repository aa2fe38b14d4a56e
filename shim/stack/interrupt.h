/* The real-time signal by which the watchdog interrupts a thread. The program goes on seeing its default, and
 * may take it back. */
#ifndef HT_STACK_INTERRUPT_H
#define HT_STACK_INTERRUPT_H

#include "shim/base/signals.h"

/* Watchdog thread. Gives `handler` a signal that the program leaves at its default, and returns it, or 0. */
int ht_interrupt_borrow(ht_handler *handler);

/* Any context. Says whether a signal is borrowed now. */
bool ht_interrupt_is_borrowed(int signal);

/* Any context. The program's sigaction for that signal. */
int ht_interrupt_exchange(int signal, const struct sigaction *action, struct sigaction *former);

#endif
