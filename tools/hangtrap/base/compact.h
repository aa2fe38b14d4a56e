/* Reads the JSON that the shim nearly always writes, several times faster than Jansson: no spaces, escapes or
 * exponents, and only ASCII. It judges nothing; whatever it declines is Jansson's. Any thread. */
#ifndef HT_COMPACT_H
#define HT_COMPACT_H

#include "tools/hangtrap/base/value.h"

/* Returns false if it declines. */
bool ht_compact_read(const char *text, size_t length, struct ht_value *value);

#endif
