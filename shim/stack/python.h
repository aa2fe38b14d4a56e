/* The Python frames of a thread, for the log. The command merges them with the native ones. In a process
 * without Python these write nothing. */
#ifndef HT_PYTHON_H
#define HT_PYTHON_H

#include "shim/base/json.h"

/* Watchdog thread, between ht_image_open and ht_image_close. Takes a thread's frames, best while it is asleep
 * or in a handler. */
void ht_python_capture(int tid);

/* Watchdog thread. Defines the frames that were taken last, and writes their id as "python"; or else writes
 * why there are none, as "python_unread". */
void ht_json_python(struct ht_text *json);

/* Slow path. The same for the calling thread's. */
void ht_json_python_here(struct ht_text *json);

/* Hot path, except at a place that it has not seen; keeps errno. Returns the id of a definition of the
 * calling thread's innermost frames, to be logged as "python"; or 0, also for all new places once there are
 * 2,048. */
uint64_t ht_python_site(void);

/* Any context but the hot path; keeps errno. Logs, once, where an exception came from that reached the
 * interpreter's top level. Its traceback is freed when Python finalizes its modules. */
void ht_python_log_exception(void);

/* Slow path, for python_site.c; both return false if another thread is in the way. The first gives a reader
 * that knows the offsets, or NULL, and the calling thread's state, or 0. The second defines frames of that
 * thread. */
struct ht_python_reader;
bool ht_python_own_state(const struct ht_python_reader **found, uintptr_t *state);
bool ht_python_define_own(uintptr_t frame, unsigned most, uint64_t *id);

#endif
