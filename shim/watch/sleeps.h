/* Says what a thread that sleeps in a system call is waiting for, from the call's arguments and /proc.
 * Watchdog thread. */
#ifndef HT_SLEEPS_H
#define HT_SLEEPS_H

#include "shim/base/json.h"
#include "shim/stack/capture.h"

/* Writes the call and its file, and the holder of any lock or mutex. Until `deadline`, by ht_now_ms, it also
 * searches the node's processes for children and for the other end. A deadline of 0 also leaves out polled
 * files. */
void ht_json_sleep(struct ht_text *json, int tid, const struct ht_capture *capture, int64_t deadline);

/* For a thread in a signal handler. Fills in the call that it will resume, if the signal came during one. */
void ht_sleep_from(const struct ht_registers *registers, struct ht_capture *capture);

#endif
