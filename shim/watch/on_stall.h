/* HANGTRAP_ON_STALL. */
#ifndef HT_ON_STALL_H
#define HT_ON_STALL_H

#include <stdint.h>

/* Watchdog thread. Has the writer start the program, if one is set. An idle job has no call. */
void ht_on_stall_request(unsigned call, int64_t milliseconds);

/* Writer thread. Does that, and collects an earlier run. */
void ht_on_stall_run(void);

#endif
