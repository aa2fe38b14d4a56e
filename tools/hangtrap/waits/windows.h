/* Waits in MPI's one-sided calls, for a lock's holder or for a target. Only all ranks' records together tell
 * which it is. */
#ifndef HT_WAITS_WINDOWS_H
#define HT_WAITS_WINDOWS_H

#include "tools/hangtrap/waits/vertex.h"

/* Adds their operations to a graph that has its ranks' vertices, and no edges yet. */
void ht_add_window_waits(struct ht_graph *graph);

/* Returns the record of the lock that such an operation waits for, or NULL. */
const struct ht_value *ht_awaited_window_lock(const struct ht_graph *graph,
                                              const struct ht_operation *operation);

#endif
