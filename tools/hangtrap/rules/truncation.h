/* The sender of a message that was too long for its receive. */
#ifndef HT_TRUNCATION_H
#define HT_TRUNCATION_H

#include "tools/hangtrap/rules/rule.h"

/* Adds both sizes, the sender's line and advice. Returns false if the logs show no such message for an error.
 */
bool ht_explain_truncation(struct ht_case *c, struct ht_finding *finding, const struct ht_event *error);

#endif
