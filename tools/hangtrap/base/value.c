#include "tools/hangtrap/base/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NUMBER_LIMIT 1e15 /* no time or share is larger, and sums of these stay finite */

static const struct ht_value *of_kind(const struct ht_value *object, const char *key, enum ht_kind kind)
{
    const struct ht_value *value = ht_get(object, key);
    return value && value->kind == kind ? value : NULL;
}

static const struct ht_value *parsed(const struct ht_value *value)
{
    const char *error;
    return value->kind == HT_UNPARSED ? ht_parse(value->string, strlen(value->string), &error) : value;
}

const struct ht_value *ht_get(const struct ht_value *object, const char *key)
{
    if (!object || !key)
        return object;
    for (size_t i = 0; object->kind == HT_OBJECT && i < object->count; i++) {
        const char *own = object->object->keys[i];
        if (own[0] == key[0] && strcmp(own, key) == 0)
            return object->object->values[i].kind == HT_NULL ? NULL : parsed(&object->object->values[i]);
    }
    return NULL;
}

const char *ht_string(const struct ht_value *object, const char *key)
{
    const struct ht_value *value = of_kind(object, key, HT_STRING);
    return value ? value->string : ht_intern_string("");
}

bool ht_is(const struct ht_value *object, const char *key, const char *string)
{
    const struct ht_value *value = of_kind(object, key, HT_STRING);
    return value && strcmp(value->string, string) == 0;
}

bool ht_flag(const struct ht_value *object, const char *key)
{
    const struct ht_value *value = of_kind(object, key, HT_BOOLEAN);
    return value ? value->integer : ht_int(object, key, 0) != 0;
}

int64_t ht_int(const struct ht_value *object, const char *key, int64_t fallback)
{
    const struct ht_value *value = ht_get(object, key);
    if (value && value->kind == HT_INTEGER)
        return value->integer;
    /* A tool that the log went through may have written 3 as 3.0. */
    double number = ht_number(value, NULL, 0.5);
    return number == (double)(int64_t)number ? (int64_t)number : fallback;
}

double ht_number(const struct ht_value *object, const char *key, double fallback)
{
    const struct ht_value *value = ht_get(object, key);
    if (!value || (value->kind != HT_INTEGER && value->kind != HT_REAL))
        return fallback;
    double number = value->kind == HT_REAL ? value->real : (double)value->integer;
    return number > -NUMBER_LIMIT && number < NUMBER_LIMIT ? number : fallback;
}

uint64_t ht_hex(const struct ht_value *object, const char *key)
{
    const struct ht_value *value = of_kind(object, key, HT_STRING);
    return value ? strtoull(value->string, NULL, 16) : 0;
}

size_t ht_length(const struct ht_value *value)
{
    return value ? value->count : 0;
}

const struct ht_value *ht_at(const struct ht_value *value, size_t index)
{
    if (!value || index >= value->count)
        return NULL;
    return value->kind == HT_ARRAY ? &value->elements[index] : parsed(&value->object->values[index]);
}

const char *ht_key_at(const struct ht_value *object, size_t index)
{
    return object && object->kind == HT_OBJECT && index < object->count ? object->object->keys[index] : "";
}

const struct ht_value *ht_last(const struct ht_value *value)
{
    return ht_at(value, ht_length(value) - 1);
}

bool ht_equal(const struct ht_value *a, const struct ht_value *b)
{
    return a && b ? a->kind == b->kind && a->integer == b->integer : a == b;
}

static void show(FILE *out, const struct ht_value *value, bool nested)
{
    if (!value)
        return;
    bool object = value->kind == HT_OBJECT;
    if (value->kind == HT_BOOLEAN)
        fputs(value->integer ? "yes" : "no", out);
    else if (value->kind == HT_INTEGER)
        fprintf(out, "%" PRId64, value->integer);
    else if (value->kind == HT_REAL)
        fprintf(out, "%g", value->real);
    else if (value->kind == HT_STRING)
        fputs(value->string, out);
    if (!object && value->kind != HT_ARRAY)
        return;
    fputs(nested ? "[" : "", out);
    for (size_t i = 0; i < value->count; i++) {
        if (i > 0)
            fputs(object ? " " : ", ", out);
        if (object)
            fprintf(out, "%s=", ht_key_at(value, i));
        show(out, ht_at(value, i), true);
    }
    fputs(nested ? "]" : "", out);
}

const char *ht_show(const struct ht_value *value)
{
    struct ht_writer writer;
    FILE *out = ht_writer_open(&writer);
    show(out, value, false);
    return ht_writer_close(&writer);
}
