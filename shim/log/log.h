/* Hands records and messages to the writer thread. Any context but the hot path: nothing here does I/O in the
 * log directory, allocates, or waits long. What does not fit the queue is counted as dropped. */
#ifndef HT_LOG_H
#define HT_LOG_H

#include "shim/base/json.h"

/* Starts an event in an empty text: version, type, clocks, pid and rank. */
void ht_log_begin(struct ht_text *json, const char *type);

/* Closes an event and queues it. One that overflowed its buffer is dropped. */
void ht_log_event(struct ht_text *json);

/* Starts a definition in an empty text: a record that events refer to by id, written once for each node. */
void ht_log_begin_definition(struct ht_text *json, const char *type);

/* Closes a definition, adds `id` to it, and queues it. */
void ht_log_define_as(struct ht_text *json, uint64_t id);

/* The same, with a hash of the contents as the id, which it returns. */
uint64_t ht_log_define(struct ht_text *json);

/* Prints "hangtrap: HOST rank N: ..." on the job's standard error. The format is ht_text_format's. */
void ht_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says it and logs it as a note, once for each node and `topic`. */
void ht_warn(const char *topic, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Logs a note, once for each node and `topic`, without saying it. */
void ht_note(const char *topic, const char *text);

/* Has the writer record the facts again soon, because libraries may have been loaded since. */
void ht_log_want_facts(void);

/* Waits until all that was queued is written, for at most 2 s. Only for a process that is about to end. */
void ht_log_flush(void);

/* A rate limit: a burst, then one more for each interval. Zeroed is full. */
struct ht_ration {
    int64_t spent_until;
};
bool ht_ration_take(struct ht_ration *ration, int burst, int64_t interval_ms);

/* At start, and in a forked child, before anything is logged. */
void ht_log_reset(void);

#endif
