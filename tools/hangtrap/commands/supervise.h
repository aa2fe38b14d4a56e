/* Runs a command as a child that, seen from outside, behaves as if it had been started in our place. */
#ifndef HT_SUPERVISE_H
#define HT_SUPERVISE_H

#include <sys/types.h>

/* Like fork, but the child does not outlive us. */
pid_t ht_fork_dependent(void);

/* Becomes the command. If it cannot, says why and exits with 126 or 127, as a shell does. */
void ht_exec(char **argv) __attribute__((noreturn));

/* Runs the command, passes signals on to it, and returns its wait status, or -1 if there is no process to be
 * had. If we are killed, so is the command. Those signals are still blocked on return.
 * Meanwhile another process runs `monitor`, unless that is NULL. */
int ht_supervise(char **argv, void (*monitor)(int), int argument);

/* Forgets signals that came too late for the command, and unblocks them all. */
void ht_restore_signals(void);

/* Ends this process with the exit code or signal of a wait status, but with no core file. */
void ht_exit_like(int status) __attribute__((noreturn));

#endif
