/* Reads a job's logs into the model. */
#ifndef HT_LOAD_H
#define HT_LOAD_H

#include "tools/hangtrap/model/locate.h"
#include "tools/hangtrap/model/model.h"

/* Reads all that is readable, on all cores, with progress shown on a terminal. Says what is wrong and returns
 * NULL if nothing is. `sysroot` may be NULL. */
struct ht_job *ht_load_job(const struct ht_job_files *files, const char *sysroot);

#endif
