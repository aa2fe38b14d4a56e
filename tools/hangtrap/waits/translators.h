/* The list of translators. A new API is one file and one row of it. */
#ifndef HT_TRANSLATORS_H
#define HT_TRANSLATORS_H

#include "tools/hangtrap/waits/operation.h"

/* Ends with NULL. */
extern const struct ht_translator *const ht_translators[];

/* Returns the translator for a call of the log, or NULL if the call is NULL or waits for no rank. */
const struct ht_translator *ht_translator_of(const struct ht_value *call);

/* The same call may be NULL here too. */
enum ht_stage ht_stage_of(const struct ht_value *call);

#endif
