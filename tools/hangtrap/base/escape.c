#include "tools/hangtrap/base/escape.h"

#include <stdio.h>
#include <string.h>

#define LONGEST_ESCAPE 6 /* output bytes for one input byte */

/* Returns the length of the character at `at`, or 0 if it is not valid UTF-8. */
static size_t decode(const unsigned char *at, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *at;
    if (*at < 0x80)
        return 1;
    if (*at < 0xc0 || *at > 0xf4)
        return 0;
    size_t length = 2 + (size_t)(*at >= 0xe0) + (size_t)(*at >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_active(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                         {0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069},
                                         {0xfffe, 0xffff}};
    for (size_t i = 0; i < HT_COUNT(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

const char *ht_printable(const char *text, bool ascii)
{
    const unsigned char *at = (const unsigned char *)text;
    while (*at >= ' ' && *at < 0x7f)
        at++;
    if (!*at)
        return text;

    size_t size = strlen(text) * LONGEST_ESCAPE + 1;
    struct ht_text out = ht_text_in(ht_alloc(size, 1), size);
    for (at = (const unsigned char *)text; *at;) {
        uint32_t code;
        size_t length = decode(at, &code);
        if (length && !is_active(code) && (!ascii || length == 1))
            ht_text_bytes(&out, (const char *)at, length);
        else if (length <= 1)
            ht_text_add(&out, ht_sprintf("\\x%02x", *at));
        else
            ht_text_add(&out, ht_sprintf(code > 0xffff ? "\\U%08x" : "\\u%04x", code));
        at += length ? length : 1;
    }
    return out.data;
}

static const char *replace(const char *text, const char *special, const char *const *replacements)
{
    text = ht_printable(text, false);
    if (!strpbrk(text, special))
        return text;
    size_t size = strlen(text) * LONGEST_ESCAPE + 1;
    struct ht_text out = ht_text_in(ht_alloc(size, 1), size);
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            ht_text_add(&out, replacements[found - special]);
        else
            ht_text_bytes(&out, text, 1);
    }
    return out.data;
}

const char *ht_escape_html(const char *text)
{
    return replace(text, "&<>\"'", (const char *const[]){"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"});
}

/* Graphviz reads entities even in plain labels. */
const char *ht_escape_dot(const char *text)
{
    return replace(text, "&\"\\", (const char *const[]){"&amp;", "\\\"", "\\\\"});
}

static bool starts_character(char byte)
{
    return ((unsigned char)byte & 0xc0) != 0x80;
}

size_t ht_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += starts_character(*text);
    return width;
}

const char *ht_shorten(const char *text, size_t width)
{
    if (ht_width(text) <= width)
        return text;
    int length = 0;
    for (size_t seen = 0; !starts_character(text[length]) || seen + 3 < width; length++)
        seen += starts_character(text[length]);
    return ht_sprintf("%.*s...", length, text);
}
