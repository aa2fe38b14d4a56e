/* How the program was started. Any context, even before the constructor. */
#ifndef HT_BASE_PROGRAM_H
#define HT_BASE_PROGRAM_H

#include "common/settings.h"

struct ht_program {
    int argc;
    char **argv;                 /* NULL until the constructor */
    char directory[HT_PATH_MAX]; /* that it started in, or empty */
};

extern struct ht_program ht_program;

/* Says whether HANGTRAP_DISABLE is on. */
bool ht_disabled(void);

/* Reads one setting that is on or off, without loading the others. */
bool ht_early_switch(const char *name, bool fallback);

#endif
