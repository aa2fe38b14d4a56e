/* Asks something of a running job, through the request file that its hosts read. */
#ifndef HT_REQUEST_H
#define HT_REQUEST_H

#include "common/logformat.h"

#include <stdbool.h>

/* Makes up a name that no other round has. */
void ht_name_round(char round[HT_ROUND_MAX]);

/* A stall's request may replace this one before every host has seen it, so it may be repeated: hosts answer a
 * round once. Says what is wrong and returns false if it cannot be written. */
bool ht_post_request(const char *directory, const char *reason, const char *round);

#endif
