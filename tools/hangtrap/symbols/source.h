/* The text of a frame's source line. */
#ifndef HT_SOURCE_H
#define HT_SOURCE_H

#include "tools/hangtrap/symbols/trace.h"

/* Returns the line without its indent, as raw bytes; or NULL if the file is not here, or changed after the
 * binary was made or the job began. */
const char *ht_source_line(const struct ht_job *job, const struct ht_frame *frame);

#endif
