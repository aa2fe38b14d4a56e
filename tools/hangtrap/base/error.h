/* The command's exit statuses and error messages. */
#ifndef HT_ERROR_H
#define HT_ERROR_H

#include "tools/hangtrap/base/pool.h"

enum { HT_EXIT_CLEAN, HT_EXIT_FINDINGS, HT_EXIT_ERROR };

/* Prints "hangtrap: ..." and a newline on standard error, with control characters escaped. Returns
 * HT_EXIT_ERROR. */
int ht_error(const char *format, ...) HT_PRINTF(1);

#endif
