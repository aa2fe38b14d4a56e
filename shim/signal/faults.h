/* SIGSEGV, SIGBUS, SIGILL, SIGFPE and SIGABRT. The shim looks first, but logs a fault only when it turns out
 * to end the process: runtimes take thousands on purpose. */
#ifndef HT_FAULTS_H
#define HT_FAULTS_H

/* Constructor. */
void ht_faults_install(void);

/* Slow path. Where that was not called: takes SIGBUS all the same, but only to survive a truncated table. */
void ht_faults_guard_table(void);

/* When the process exits: if it does so from the program's handler for a fault, logs that fault. */
void ht_faults_check_exit(void);

/* Watchdog thread, each tick. Logs a fault whose handler does not return. */
void ht_faults_watch(void);

/* In a forked child. */
void ht_faults_forget(void);

#endif
