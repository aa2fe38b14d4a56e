/* Tells the faults that a process got over from the rest. */
#ifndef HT_FAULTS_H
#define HT_FAULTS_H

#include "tools/hangtrap/model/model.h"

/* Makes each process's `fault` its first that it is not known to have survived. */
void ht_drop_survived_faults(const struct ht_job *job);

/* Says whether the process may have survived this one. Earlier shims took a handler that had left by longjmp
 * for one that still ran. */
bool ht_fault_is_doubtful(const struct ht_job *job, const struct ht_event *fault);

#endif
