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

/* Any context but the hot path; keeps errno. Logs, once, where an exception came from that reached the
 * interpreter's top level. Its traceback is freed when Python finalizes its modules. */
void ht_python_log_exception(void);

#endif
