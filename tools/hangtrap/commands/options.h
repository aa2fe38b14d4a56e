/* The command line that report, status and dump share. */
#ifndef HT_OPTIONS_H
#define HT_OPTIONS_H

#include "tools/hangtrap/render/formats.h"

struct ht_options {
    const char *path, *sysroot; /* either may be NULL */
    const struct ht_output *output;
    double wait; /* seconds */
    bool all;
};

/* `accepted` lists the first letters of the options that the command has. Says what is wrong and returns
 * false on a bad command line. */
bool ht_read_options(int argc, char **argv, const char *accepted, struct ht_options *options);

/* Prints a job's report as the options say, and returns the exit status. `round` may be NULL. */
int ht_print_report(const struct ht_job *job, const struct ht_options *options, const char *round);

#endif
