/* Watches a running job's heartbeats for ranks that are blocked, and tries for a proof when they change. */
#ifndef HT_MONITOR_H
#define HT_MONITOR_H

/* For a process of its own. `logs_of_run` gives each run's directory, or NULL until that run has begun. Only
 * the newest run is watched. Reports go to standard error. */
void ht_monitor(const char *(*logs_of_run)(int number), int first) __attribute__((noreturn));

#endif
