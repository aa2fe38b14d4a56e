/* The run's log directory. Writer thread unless noted: any of this may block for ever. */
#ifndef HT_DIRECTORY_H
#define HT_DIRECTORY_H

#include "common/settings.h"

#include <stdbool.h>
#include <stddef.h>

#define HT_FILE_PATH_MAX (HT_PATH_MAX + 2 * HT_JOB_MAX + 128)

/* Finds or makes this run's directory, if that is not done. Returns false, having warned, if there is none.
 */
bool ht_directory_open(void);

/* Any context, no I/O. Returns the path of the file `name` + `suffix` in it, or with "" its own. */
const char *ht_directory_path(char path[HT_FILE_PATH_MAX], const char *name, const char *suffix);

/* Any context, no I/O. Says on standard error which command gives the full report. */
void ht_directory_advertise(void);

/* Appends one record to this host's events. Returns false if it is lost. */
bool ht_directory_append(const char *bytes, size_t length);

/* Ends a series of appends. */
void ht_directory_sync(void);

/* Replacing a file: begin gives a descriptor or -1, and commit closes it. If `complete`, the file appears. */
int ht_directory_begin(void);
void ht_directory_commit(int fd, bool complete, const char *name, const char *suffix);

/* Writes all of it, or warns and returns false. */
bool ht_directory_write(int fd, const char *bytes, size_t length);

/* At start, and in a forked child. */
void ht_directory_reset(void);

#endif
