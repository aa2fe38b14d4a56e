/* Python frames: puts them where the interpreter's own C frames were, and says which are the user's. */
#ifndef HT_SYMBOLS_PYTHON_H
#define HT_SYMBOLS_PYTHON_H

#include "tools/hangtrap/symbols/trace.h"

/* Merges a `python` definition into a native stack. The interpreter's frames at the very top differ from one
 * sample of a line to the next, and are left out unless the thread `crashed` there. */
void ht_merge_python(const struct ht_job *job, const struct ht_value *definition, bool crashed,
                     struct ht_trace *trace);

/* Says whether a frame is the outermost of a script, or of a module that was run with -m. */
bool ht_starts_script(const struct ht_frame *frame);

#endif
