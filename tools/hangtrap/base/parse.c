/* Turns JSON text into values. Jansson's own tree is ten times their size, so it lives only for one line. */
#include "tools/hangtrap/base/compact.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define SCRATCH_SIZE ((size_t)256 << 10)
#define STRINGIFY(x) #x
#define TOO_DEEP(limit) "nested more than " STRINGIFY(limit) " deep"

/* While a line is parsed, Jansson allocates from here, which takes no lock and needs no freeing. */
static __thread struct {
    _Alignas(16) char data[SCRATCH_SIZE];
    size_t used;
    bool active, spilled;
} scratch;

static void *scratch_alloc(size_t size)
{
    size_t rounded = (size + 15) & ~(size_t)15;
#ifndef HT_POOL_EXACT
    if (scratch.active && rounded < SCRATCH_SIZE - scratch.used) {
        scratch.used += rounded;
        return scratch.data + scratch.used - rounded;
    }
#endif
    scratch.spilled = true;
    return malloc(rounded);
}

static void scratch_free(void *memory)
{
    if ((uintptr_t)memory - (uintptr_t)scratch.data >= SCRATCH_SIZE)
        free(memory); // NOLINT(clang-analyzer-unix.Malloc): it cannot follow the test of the range
}

__attribute__((constructor)) static void set_up_jansson(void)
{
    json_set_alloc_funcs(scratch_alloc, scratch_free);
    json_object_seed(0); /* before there are threads to race for it */
}

static bool convert(json_t *json, struct ht_value *value, int depth);

static bool convert_array(json_t *json, struct ht_value *value, int depth)
{
    size_t count = json_array_size(json);
    struct ht_value *elements = scratch_alloc(count * sizeof *elements);
    bool good = elements;

    for (size_t i = 0; good && i < count; i++)
        good = convert(json_array_get(json, i), &elements[i], depth + 1);
    if (good)
        *value = ht_array_of(elements, count);
    scratch_free(elements);
    return good;
}

static bool convert_object(json_t *json, struct ht_value *value, int depth)
{
    size_t count = json_object_size(json);
    struct ht_members_by_key *object = scratch_alloc(sizeof *object + count * sizeof *object->values);
    const char **keys = scratch_alloc(count * sizeof *keys);
    void *member = json_object_iter(json);
    bool good = object && keys;

    for (size_t i = 0; good && i < count; i++, member = json_object_iter_next(json, member)) {
        keys[i] = ht_intern_string(json_object_iter_key(member));
        good = convert(json_object_iter_value(member), &object->values[i], depth + 1);
    }
    if (good)
        *value = ht_object_with(keys, object, count);
    scratch_free(keys);
    scratch_free(object);
    return good;
}

static bool convert(json_t *json, struct ht_value *value, int depth)
{
    if (json_is_object(json))
        return depth < HT_NESTING_LIMIT && convert_object(json, value, depth);
    if (json_is_array(json))
        return depth < HT_NESTING_LIMIT && convert_array(json, value, depth);
    if (json_is_string(json))
        *value = (struct ht_value){HT_STRING, .string = ht_intern_string(json_string_value(json))};
    else if (json_is_integer(json))
        *value = (struct ht_value){HT_INTEGER, .integer = json_integer_value(json)};
    else if (json_is_real(json))
        *value = (struct ht_value){HT_REAL, .real = json_real_value(json)};
    else
        *value = (struct ht_value){json_is_null(json) ? HT_NULL : HT_BOOLEAN, .integer = json_is_true(json)};
    return true;
}

static const char *explain(const json_error_t *error)
{
    switch (json_error_code(error)) {
    case json_error_stack_overflow:
        return TOO_DEEP(HT_NESTING_LIMIT);
    case json_error_premature_end_of_input:
        return "cut short";
    case json_error_invalid_utf8:
        return "not UTF-8";
    default:
        return "not valid JSON";
    }
}

/* Returns NULL, or what is wrong. */
static const char *read_any(const char *text, size_t length, struct ht_value *value)
{
    json_error_t failure;

    scratch.used = 0;
    scratch.spilled = false;
    scratch.active = true;
    json_t *json = json_loadb(text, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &failure);
    bool good = json && convert(json, value, 0);
    if (scratch.spilled)
        json_decref(json);
    scratch.active = false;
    return good ? NULL : json ? TOO_DEEP(HT_NESTING_LIMIT) : explain(&failure);
}

const struct ht_value *ht_parse(const char *text, size_t length, const char **error)
{
    struct ht_value value;
    const char *wrong = ht_compact_read(text, length, &value) ? NULL : read_any(text, length, &value);

    if (!wrong)
        return memcpy(HT_NEW(struct ht_value, 1), &value, sizeof value);
    *error = wrong;
    return NULL;
}
