/* A thread's calls, as the log gives them. Watchdog thread. */
#ifndef HT_WATCH_CALLS_H
#define HT_WATCH_CALLS_H

#include "shim/base/json.h"
#include "shim/watch/sampler.h"

/* Writes "calls": those that are open, or the one that it is busy repeating. */
void ht_json_open_calls(struct ht_text *json, const struct ht_watch *watch);

/* Writes "recent". */
void ht_json_recent_calls(struct ht_text *json, const struct ht_watch *watch);

#endif
