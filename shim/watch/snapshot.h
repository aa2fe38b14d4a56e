/* Logs where every thread of the process is. Watchdog thread. */
#ifndef HT_SNAPSHOT_H
#define HT_SNAPSHOT_H

#include "shim/base/json.h"
#include "shim/stack/capture.h"
#include "shim/state/layout.h"

struct ht_snapshot {
    const char *round;
    enum ht_reason reason;
    int64_t interval; /* over which threads are sampled; 0 for a single look */
    bool ending;      /* the process is bound to end, so its threads may be woken and kept */
    const struct ht_interruption *interruption; /* of a thread that waits for this in a handler, or NULL */
};

/* Returns true if some thread was in state D throughout. */
bool ht_snapshot_log(const struct ht_snapshot *snapshot);

/* Writes "tid", "stack" and the calls of a thread that waits for this in a handler. */
void ht_json_interrupted(struct ht_text *json, const struct ht_interruption *where);

/* Goes through the motions without logging, so that all the code is in memory when it is needed. */
void ht_snapshot_rehearse(void);

/* Returns an empty text in the watchdog's buffer for one long record. */
struct ht_text ht_long_record(void);

#endif
