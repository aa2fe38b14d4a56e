#include "tools/hangtrap/render/terminal.h"

#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/symbols/tree.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define NARROWEST 40
#define TEXT_COLUMN_LIMIT 76 /* one long row must not push every count off the screen */
#define RANGES_WIDTH 28

static const char *set_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Goes by the name, since compute nodes often lack the locale that ssh passes on. */
static bool locale_is_utf8(void)
{
    const char *locale = set_variable("LC_ALL");
    locale = locale ? locale : set_variable("LC_CTYPE");
    locale = locale ? locale : set_variable("LANG");
    return locale && (strcasestr(locale, "utf-8") || strcasestr(locale, "utf8"));
}

struct ht_terminal ht_terminal_on(FILE *out)
{
    struct ht_terminal terminal = {.out = out, .unicode = locale_is_utf8()};
    const char *kind = set_variable("TERM");
    struct winsize size;

    if (isatty(fileno(out))) {
        terminal.colour = !set_variable("NO_COLOR") && kind && strcmp(kind, "dumb") != 0;
        if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col >= NARROWEST)
            terminal.width = size.ws_col;
    }
    return terminal;
}

const char *ht_fit(const struct ht_terminal *terminal, const char *text)
{
    if (!terminal->unicode && strstr(text, HT_ELLIPSIS)) {
        char *copy = (char *)ht_sprintf("%s", text);
        for (char *at = copy; (at = strstr(at, HT_ELLIPSIS));)
            memset(at, '.', strlen(HT_ELLIPSIS));
        text = copy;
    }
    return ht_printable(text, !terminal->unicode);
}

void ht_put(const struct ht_terminal *terminal, enum ht_style style, const char *text)
{
    static const char *const codes[] = {
        [HT_BOLD] = "1", [HT_FAINT] = "2", [HT_RED] = "1;31", [HT_YELLOW] = "1;33", [HT_GREEN] = "1;32"};
    if (terminal->colour && style != HT_PLAIN && *text)
        fprintf(terminal->out, "\033[%sm%s\033[0m", codes[style], ht_fit(terminal, text));
    else
        fputs(ht_fit(terminal, text), terminal->out);
}

void ht_put_wrapped(const struct ht_terminal *terminal, enum ht_style style, const char *text, size_t column,
                    size_t indent)
{
    text = ht_fit(terminal, text);
    while (terminal->width > column && column + ht_width(text) > terminal->width) {
        const char *space = memrchr(text, ' ', terminal->width - column);
        if (!space)
            break;
        ht_put(terminal, style, ht_sprintf("%.*s", (int)(space - text), text));
        fprintf(terminal->out, "\n%*s", (int)indent, "");
        text = space + 1;
        column = indent;
    }
    ht_put(terminal, style, text);
    fputc('\n', terminal->out);
}

static size_t width_of(const struct ht_terminal *terminal, const struct ht_row *row)
{
    return ht_width(row->margin) + ht_width(ht_fit(terminal, row->text));
}

void ht_put_rows(const struct ht_terminal *terminal, const struct ht_rows *rows, bool all)
{
    size_t column = 0;
    size_t most = 0;

    for (const struct ht_row *row = rows->items; row < rows->items + rows->count; row++) {
        size_t width = width_of(terminal, row);
        if (row->ranks && width > column && width <= TEXT_COLUMN_LIMIT)
            column = width;
        if (row->ranks && row->ranks->count > most)
            most = row->ranks->count;
    }
    int digits = snprintf(NULL, 0, "%zu", most);
    for (const struct ht_row *row = rows->items; row < rows->items + rows->count; row++) {
        size_t width = width_of(terminal, row);
        ht_put(terminal, HT_FAINT, row->margin);
        ht_put(terminal, row->style, row->text);
        if (row->ranks) {
            fprintf(terminal->out, "%*s", (int)(width < column ? column - width : 0) + 4, "");
            ht_put(terminal, row->style,
                   ht_sprintf("%*zu %s  %s", digits, row->ranks->count,
                              row->ranks->count == 1 ? "rank " : "ranks",
                              ht_ranges(row->ranks, all ? 0 : RANGES_WIDTH)));
        }
        fputc('\n', terminal->out);
    }
}
