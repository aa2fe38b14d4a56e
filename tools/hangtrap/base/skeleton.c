#include "tools/hangtrap/base/skeleton.h"

#include <string.h>

#define WHOLE_DIGITS 11 /* of a number with a fraction, so that its millionths fit a value */
#define DECIMALS 6

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_id(const char *at, const char *end)
{
    while (at < end && (is_digit(*at) || (*at >= 'a' && *at <= 'f')))
        at++;
    return at == end;
}

/* Each of these steps over one token, and fills in `scalar` and returns true if it is an ordinary one. */
static bool take_string(const char **cursor, const char *end, struct ht_scalar *scalar)
{
    const char *start = *cursor + 1, *at = start;
    bool plain = true;

    for (; at < end && *at != '"'; at++) {
        if ((signed char)*at >= ' ' && *at != '\\')
            continue;
        plain = false;
        at += *at == '\\' && at + 1 < end;
    }
    *cursor = at + (at < end);

    const char *next = *cursor;
    while (next < end && (unsigned char)*next <= ' ')
        next++;
    scalar->key = next < end && *next == ':';
    if (at == end || !plain || (scalar->key && *start != HT_KEY_MARK && !is_id(start, at)))
        return false;
    scalar->value = ht_pointing(HT_STRING, ht_intern(start, (size_t)(at - start)));
    return true;
}

static int add_digits(const char **cursor, const char *end, uint64_t *number)
{
    const char *start = *cursor, *at = start;
    for (; at < end && is_digit(*at); at++)
        *number = *number * 10 + (uint64_t)(*at - '0');
    *cursor = at;
    return (int)(at - start);
}

static bool continues_number(char byte)
{
    return is_digit(byte) || byte == '.' || byte == 'e' || byte == 'E' || byte == '+' || byte == '-';
}

static bool take_number(const char **cursor, const char *end, struct ht_scalar *scalar)
{
    bool negative = **cursor == '-';
    const char *first = *cursor + negative, *at = first;
    uint64_t number = 0;
    int whole = add_digits(&at, end, &number);
    bool fraction = at < end && *at == '.';
    bool plain =
        whole > 0 && (whole == 1 || *first != '0') && whole <= (fraction ? WHOLE_DIGITS : HT_SHORT_DIGITS);

    if (fraction) {
        at++;
        int decimals = add_digits(&at, end, &number);
        plain = plain && decimals > 0 && decimals <= DECIMALS;
        for (; decimals < DECIMALS; decimals++)
            number *= 10;
    }
    for (; at < end && continues_number(*at); at++)
        plain = false;
    *cursor = at;
    if (plain)
        scalar->value = (struct ht_value){fraction ? HT_MILLIONTHS : HT_INTEGER,
                                          negative ? -(int64_t)number : (int64_t)number};
    return plain;
}

void ht_take_scalars(struct ht_skeleton *skeleton, const char *text, size_t length)
{
    const char *end = text + length, *kept = text;

    if (length >= skeleton->capacity) {
        skeleton->capacity = 2 * length + 1;
        skeleton->text = ht_alloc(skeleton->capacity, 1);
    }
    char *out = skeleton->text;
    skeleton->scalars.count = 0;
    for (const char *at = text; at < end;) {
        const char *token = at;
        struct ht_scalar scalar = {.key = false};
        if (*at != '"' && *at != '-' && !is_digit(*at)) {
            at++;
        } else if (*at == '"' ? take_string(&at, end, &scalar) : take_number(&at, end, &scalar)) {
            out = mempcpy(out, kept, (size_t)(token - kept));
            scalar.offset = (uint32_t)(out - skeleton->text);
            *out++ = '?';
            kept = at;
            HT_PUSH(skeleton->scalars, scalar);
        }
    }
    skeleton->length = (size_t)((char *)mempcpy(out, kept, (size_t)(end - kept)) - skeleton->text);
}
