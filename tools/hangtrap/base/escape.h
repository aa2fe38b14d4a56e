/* Keeps text from logs and binaries from acting on whatever shows it. Results live in the pool. */
#ifndef HT_ESCAPE_H
#define HT_ESCAPE_H

#include "tools/hangtrap/base/pool.h"

/* Returns valid UTF-8 in which control characters, those that reorder text, and stray bytes are spelt out,
 * as \x1b or \u202e. With `ascii`, so is everything else outside ASCII. */
const char *ht_printable(const char *text, bool ascii);

/* The same, fit for HTML text or a quoted attribute. */
const char *ht_escape_html(const char *text);

/* The same, fit for a quoted label in DOT. */
const char *ht_escape_dot(const char *text);

/* Returns the number of characters in valid UTF-8. */
size_t ht_width(const char *text);

/* Returns the text, cut to `width` characters with "..." at the end if it is longer. */
const char *ht_shorten(const char *text, size_t width);

#endif
