/* Finds the processes of this node that a thread may be waiting for. Watchdog thread. Each search ends at
 * `deadline`, by ht_now_ms, and sees only the processes whose /proc entries the user may read. */
#ifndef HT_PEERS_H
#define HT_PEERS_H

#include "shim/base/json.h"

/* Writes "peers": those that have `file` open, as /proc names it, with any of the permissions in `mode`. */
void ht_json_peers(struct ht_text *json, const char *file, unsigned mode, int64_t deadline);

/* Writes "children", if the process has any. */
void ht_json_children(struct ht_text *json, int64_t deadline);

#endif
