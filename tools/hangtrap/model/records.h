/* Reads the records of one log file, plain or gzipped, in whatever state it arrived. Safe on any thread. */
#ifndef HT_RECORDS_H
#define HT_RECORDS_H

#include "tools/hangtrap/base/value.h"

#define HT_LINE_LIMIT ((size_t)1 << 20)

struct ht_reader {
    /* Takes a record, which lasts only if it is passed to ht_keep. Returns NULL, or why it is of no use. */
    const char *(*take)(const struct ht_value *record, void *context);
    void *context;
    bool first_only;
    struct ht_strings skipped; /* "n1.jsonl:12: cut short" */
    size_t records;
    int64_t newer_format; /* of a record that was skipped for it, else 0 */
};

void ht_read_records(struct ht_reader *reader, const char *path);

/* Opens a regular file for reading; a FIFO or device in its place cannot block. Else returns -1, with errno.
 */
int ht_open_regular(const char *path);

/* Returns a file's modification time, or 0. */
double ht_written_at(const char *path);

/* Returns the time that a file written now beside `path` would get, since a file server's clock need not
 * agree with ours. Where nothing can be written, returns ours. Only the first call looks. */
double ht_file_time_now(const char *path);

#endif
