/* A process's entry in the node table, as the log gives it. Any context. */
#ifndef HT_LOG_ENTRY_H
#define HT_LOG_ENTRY_H

#include "shim/base/json.h"
#include "shim/state/layout.h"

/* Writes the members of a state line. */
void ht_json_process(struct ht_text *json, const struct ht_process *process, const char *status);

/* Writes its counts of calls, of waits for the semaphores, and of unlogged stalls. */
void ht_json_totals(struct ht_text *json, const struct ht_process *process);

/* Writes the last of those alone. */
void ht_json_unlogged(struct ht_text *json, const struct ht_process *process);

#endif
