/* Writes text for people, to a terminal or a file. */
#ifndef HT_TERMINAL_H
#define HT_TERMINAL_H

#include "tools/hangtrap/model/phrase.h"

enum ht_style { HT_PLAIN, HT_BOLD, HT_FAINT, HT_RED, HT_YELLOW, HT_GREEN };

struct ht_terminal {
    FILE *out;
    bool colour;  /* only on a terminal, and not with NO_COLOR or TERM=dumb */
    bool unicode; /* the locale is UTF-8 */
    size_t width; /* at which to wrap; 0 in a file, where a line should stay one line for grep */
};

struct ht_terminal ht_terminal_on(FILE *out);

/* Returns text that is safe to print here. */
const char *ht_fit(const struct ht_terminal *terminal, const char *text);

/* Prints any text, safely. */
void ht_put(const struct ht_terminal *terminal, enum ht_style style, const char *text);

/* Prints the rest of a line that has reached `column`, wrapping it with an indent, and ends it. */
void ht_put_wrapped(const struct ht_terminal *terminal, enum ht_style style, const char *text, size_t column,
                    size_t indent);

/* A line of a table of places. */
struct ht_row {
    const char *margin, *text;
    const struct ht_ranks *ranks; /* NULL for a line with no count */
    enum ht_style style;
};

struct ht_rows {
    struct ht_row *items;
    size_t count, capacity;
};

/* Prints rows with their counts and ranges in columns. `all` gives the ranges in full. */
void ht_put_rows(const struct ht_terminal *terminal, const struct ht_rows *rows, bool all);

#endif
