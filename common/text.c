#include "common/text.h"

#include <stdarg.h>
#include <string.h>

struct ht_text ht_text_in(char *buffer, size_t size)
{
    buffer[0] = '\0';
    return (struct ht_text){.data = buffer, .size = size};
}

void ht_text_bytes(struct ht_text *text, const char *bytes, size_t length)
{
    size_t room = text->size - text->length - 1;
    if (length > room) {
        length = room;
        text->overflow = true;
    }
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void ht_text_add(struct ht_text *text, const char *string)
{
    ht_text_bytes(text, string, strlen(string));
}

static void add_digits(struct ht_text *text, uint64_t value, unsigned base, int width)
{
    char digits[24];
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[value % base];
        value /= base;
    } while (--width > 0 || value);
    ht_text_bytes(text, digits + first, sizeof digits - first);
}

void ht_text_hex(struct ht_text *text, uint64_t value)
{
    add_digits(text, value, 16, 1);
}

void ht_text_int(struct ht_text *text, int64_t value)
{
    ht_text_fixed(text, value, 0);
}

void ht_text_fixed(struct ht_text *text, int64_t value, int decimals)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    uint64_t scale = 1;

    for (; decimals > 0 && magnitude % 10 == 0; decimals--)
        magnitude /= 10;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    if (value < 0)
        ht_text_add(text, "-");
    add_digits(text, magnitude / scale, 10, 1);
    if (decimals > 0) {
        ht_text_add(text, ".");
        add_digits(text, magnitude % scale, 10, decimals);
    }
}

void ht_text_vformat(struct ht_text *text, const char *format, va_list arguments)
{
    for (const char *at = format; *at; at++) {
        if (*at != '%' || !at[1] || *++at == '%')
            ht_text_bytes(text, at, 1);
        else if (*at == 's')
            ht_text_add(text, va_arg(arguments, const char *));
        else if (*at == 'd')
            ht_text_int(text, va_arg(arguments, int));
        else if (*at == 'l' && at[1] && *++at == 'x')
            ht_text_hex(text, va_arg(arguments, unsigned long));
        else
            ht_text_int(text, va_arg(arguments, long));
    }
}

void ht_text_format(struct ht_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ht_text_vformat(text, format, arguments);
    va_end(arguments);
}

char *ht_format(char *buffer, size_t size, const char *format, ...)
{
    struct ht_text text = ht_text_in(buffer, size);
    va_list arguments;
    va_start(arguments, format);
    ht_text_vformat(&text, format, arguments);
    va_end(arguments);
    return buffer;
}

uint64_t ht_hash(uint64_t seed, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        seed = (seed ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return seed;
}

uint64_t ht_hash_string(uint64_t seed, const char *string)
{
    return ht_hash(seed, string, strlen(string) + 1);
}

size_t ht_split(char *line, char **words, size_t count)
{
    size_t found = 0;

    while (found < count && (words[found] = strtok_r(line, " \t", &line)))
        found++;
    return found;
}

bool ht_starts_with(const char *text, const char *prefix)
{
    while (*prefix && *prefix == *text)
        prefix++, text++;
    return !*prefix;
}

bool ht_has_prefix(const char *string, const char *const *prefixes)
{
    for (; prefixes && *prefixes; prefixes++)
        if (ht_starts_with(string, *prefixes))
            return true;
    return false;
}
