/* The few frames of a stack that the first screen has room for. */
#ifndef HT_EXCERPT_H
#define HT_EXCERPT_H

#include "tools/hangtrap/symbols/trace.h"

/* Returns aligned lines, innermost first: where the thread is, how it got there from the user's code, and the
 * user's innermost few, the first with its source text. An ellipsis stands for each run of other frames. */
struct ht_strings ht_excerpt(const struct ht_job *job, const struct ht_trace *trace);

#endif
