#include "tools/hangtrap/base/compact.h"

#include <string.h>

#define MOST_ITEMS 64
#define DEEPEST 8
#define EXACT_DIGITS 15 /* so many, and any power of ten up to them, are exact in a double */

/* Threads' recent calls are nearly half of a large log, and a report looks at those of a few ranks. So they
 * are kept as text until they are asked for. */
#define DEFERRED_KEY "recent"

struct cursor {
    const char *at, *end;
};

static bool read_value(struct cursor *in, struct ht_value *value, int depth);

static bool take(struct cursor *in, char wanted)
{
    if (in->at == in->end || *in->at != wanted)
        return false;
    in->at++;
    return true;
}

static bool take_word(struct cursor *in, const char *word)
{
    if ((size_t)(in->end - in->at) < strlen(word) || memcmp(in->at, word, strlen(word)) != 0)
        return false;
    in->at += strlen(word);
    return true;
}

static bool is_plain(char byte)
{
    return (signed char)byte >= ' ' && byte != '\\';
}

/* Returns it interned, or NULL. */
static const char *read_string(struct cursor *in)
{
    if (!take(in, '"'))
        return NULL;
    const char *start = in->at, *at = start;
    while (at < in->end && *at != '"' && is_plain(*at))
        at++;
    in->at = at;
    return take(in, '"') ? ht_intern(start, (size_t)(at - start)) : NULL;
}

/* Appends digits to `*number`, and returns how many there were. */
static int read_digits(struct cursor *in, uint64_t *number)
{
    int count = 0;
    for (; in->at < in->end && *in->at >= '0' && *in->at <= '9' && count <= EXACT_DIGITS; count++)
        *number = *number * 10 + (uint64_t)(*in->at++ - '0');
    return count;
}

static bool read_number(struct cursor *in, struct ht_value *value)
{
    bool negative = take(in, '-');
    const char *first = in->at;
    uint64_t number = 0;
    int whole = read_digits(in, &number);

    if (whole == 0 || whole > EXACT_DIGITS || (whole > 1 && *first == '0'))
        return false;
    if (!take(in, '.')) {
        *value = (struct ht_value){HT_INTEGER, .integer = negative ? -(int64_t)number : (int64_t)number};
        return true;
    }
    int decimals = read_digits(in, &number);
    double scale = negative ? -1 : 1;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    *value = (struct ht_value){HT_REAL, .real = (double)number / scale};
    return decimals > 0 && whole + decimals <= EXACT_DIGITS;
}

static bool defer_array(struct cursor *in, struct ht_value *value)
{
    bool quoted = false;
    int depth = 0;

    for (const char *at = in->at; at < in->end && is_plain(*at) && depth <= DEEPEST; at++) {
        quoted ^= *at == '"';
        depth += quoted ? 0 : (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (depth == 0) {
            *value = (struct ht_value){HT_UNPARSED, .string = ht_intern(in->at, (size_t)(at + 1 - in->at))};
            in->at = at + 1;
            return true;
        }
    }
    return false;
}

static bool read_array(struct cursor *in, struct ht_value *value, int depth)
{
    struct ht_value elements[MOST_ITEMS];
    size_t count = 0;

    for (; !take(in, ']'); count++)
        if (count == MOST_ITEMS || (count && !take(in, ',')) || !read_value(in, &elements[count], depth + 1))
            return false;
    *value = ht_array_of(elements, count);
    return true;
}

static bool is_among(const char *key, const char *const *keys, size_t count)
{
    while (count-- > 0)
        if (keys[count] == key)
            return true;
    return false;
}

static bool read_object(struct cursor *in, struct ht_value *value, int depth)
{
    union {
        struct ht_members_by_key object;
        char room[sizeof(struct ht_members_by_key) + MOST_ITEMS * sizeof(struct ht_value)];
    } members;
    const char *keys[MOST_ITEMS];
    size_t count = 0;

    for (; !take(in, '}'); count++) {
        const char *key = count == MOST_ITEMS || (count && !take(in, ',')) ? NULL : read_string(in);
        if (!key || is_among(key, keys, count) || !take(in, ':'))
            return false;
        keys[count] = key;
        struct ht_value *member = &members.object.values[count];
        bool deferred = in->at < in->end && *in->at == '[' && strcmp(key, DEFERRED_KEY) == 0;
        if (!(deferred ? defer_array(in, member) : read_value(in, member, depth + 1)))
            return false;
    }
    *value = ht_object_with(keys, &members.object, count);
    return true;
}

static bool read_value(struct cursor *in, struct ht_value *value, int depth)
{
    if (in->at == in->end || depth > DEEPEST)
        return false;
    switch (*in->at) {
    case '{':
        return take(in, '{') && read_object(in, value, depth);
    case '[':
        return take(in, '[') && read_array(in, value, depth);
    case '"':
        *value = (struct ht_value){HT_STRING, .string = read_string(in)};
        return value->string;
    case 't':
    case 'f':
        *value = (struct ht_value){HT_BOOLEAN, .integer = *in->at == 't'};
        return take_word(in, value->integer ? "true" : "false");
    default:
        return read_number(in, value);
    }
}

bool ht_compact_read(const char *text, size_t length, struct ht_value *value)
{
    struct cursor in = {text, text + length};
    return read_value(&in, value, 0) && in.at == in.end;
}
