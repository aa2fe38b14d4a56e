#include "tools/hangtrap/base/value_layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct ht_value *of_kind(const struct ht_value *object, const char *key, enum ht_kind kind)
{
    const struct ht_value *value = ht_get(object, key);
    return value && value->kind == kind ? value : NULL;
}

const struct ht_value *ht_get(const struct ht_value *object, const char *key)
{
    if (!object || !key)
        return object;
    if (object->kind != HT_OBJECT)
        return NULL;
    const struct ht_object *members = ht_target(object);
    for (size_t i = 0; i < members->keys->count; i++) {
        const char *own = members->keys->names[i];
        if (own[0] == key[0] && (!key[0] || own[1] == key[1]) && strcmp(own, key) == 0)
            return members->values[i].kind == HT_NULL ? NULL : &members->values[i];
    }
    return NULL;
}

const char *ht_string(const struct ht_value *object, const char *key)
{
    const struct ht_value *value = of_kind(object, key, HT_STRING);
    return value ? ht_target(value) : ht_intern_string("");
}

bool ht_is(const struct ht_value *object, const char *key, const char *string)
{
    const struct ht_value *value = of_kind(object, key, HT_STRING);
    return value && strcmp(ht_target(value), string) == 0;
}

bool ht_flag(const struct ht_value *object, const char *key)
{
    const struct ht_value *value = of_kind(object, key, HT_BOOLEAN);
    return value ? value->word != 0 : ht_int(object, key, 0) != 0;
}

int64_t ht_int(const struct ht_value *object, const char *key, int64_t fallback)
{
    const struct ht_value *value = ht_get(object, key);
    if (value && value->kind == HT_WIDE_INTEGER)
        return *(const int64_t *)ht_target(value);
    /* A tool that the log went through may have written 3 as 3.0. */
    if (value && value->kind == HT_MILLIONTHS && value->word % HT_MILLION == 0)
        return value->word / HT_MILLION;
    return value && value->kind == HT_INTEGER ? value->word : fallback;
}

double ht_number(const struct ht_value *object, const char *key, double fallback)
{
    const struct ht_value *value = ht_get(object, key);
    if (value && value->kind == HT_MILLIONTHS)
        return (double)value->word / HT_MILLION;
    return value && value->kind == HT_INTEGER ? (double)value->word : fallback;
}

uint64_t ht_hex(const struct ht_value *object, const char *key)
{
    const struct ht_value *value = of_kind(object, key, HT_STRING);
    return value ? strtoull(ht_target(value), NULL, 16) : 0;
}

size_t ht_length(const struct ht_value *value)
{
    if (value && value->kind == HT_OBJECT)
        return ((const struct ht_object *)ht_target(value))->keys->count;
    return value && value->kind == HT_ARRAY ? ((const struct ht_array *)ht_target(value))->count : 0;
}

const struct ht_value *ht_at(const struct ht_value *value, size_t index)
{
    if (index >= ht_length(value))
        return NULL;
    return value->kind == HT_ARRAY ? &((const struct ht_array *)ht_target(value))->values[index]
                                   : &((const struct ht_object *)ht_target(value))->values[index];
}

const char *ht_key_at(const struct ht_value *object, size_t index)
{
    bool held = index < ht_length(object) && object->kind == HT_OBJECT;
    return held ? ((const struct ht_object *)ht_target(object))->keys->names[index] : "";
}

const struct ht_value *ht_last(const struct ht_value *value)
{
    return ht_at(value, ht_length(value) - 1);
}

static void show(FILE *out, const struct ht_value *value, bool nested)
{
    if (!value)
        return;
    bool object = value->kind == HT_OBJECT;
    if (value->kind == HT_BOOLEAN)
        fputs(value->word ? "yes" : "no", out);
    else if (value->kind == HT_INTEGER || value->kind == HT_WIDE_INTEGER)
        fprintf(out, "%" PRId64, ht_int(value, NULL, 0));
    else if (value->kind == HT_MILLIONTHS)
        fprintf(out, "%g", ht_number(value, NULL, 0));
    else if (value->kind == HT_STRING)
        fputs(ht_target(value), out);
    if (!object && value->kind != HT_ARRAY)
        return;
    fputs(nested ? "[" : "", out);
    for (size_t i = 0; i < ht_length(value); i++) {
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

const struct ht_value *ht_item_with(const struct ht_value *list, const char *key, const char *text)
{
    for (size_t i = 0; i < ht_length(list); i++)
        if (ht_is(ht_at(list, i), key, text))
            return ht_at(list, i);
    return NULL;
}
