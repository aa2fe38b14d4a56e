/* Finds a job's log files. */
#ifndef HT_LOCATE_H
#define HT_LOCATE_H

#include "tools/hangtrap/base/pool.h"

struct ht_host_files {
    const char *name;
    const char *events, *state; /* paths; either may be NULL */
};

struct ht_job_files {
    const char *directory;
    HT_LIST(struct ht_host_files) hosts; /* by name */
    struct ht_strings skipped;
};

/* `path` is a job's directory, a directory of jobs (the newest is taken), one host's file, or NULL for
 * HANGTRAP_DIR. Says what is wrong and returns false if it leads to no logs. */
bool ht_locate_job(const char *path, struct ht_job_files *files);

/* Returns when a job began, by its first record if possible, since copying logs changes the times of their
 * files. A launcher that crashes is a job of its own, and one that began before its ranks. */
double ht_job_start(const struct ht_job_files *files);

#endif
