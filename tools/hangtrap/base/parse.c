/* Turns JSON text into values. Jansson's own tree is ten times their size, so it lives only for one line. */
#include "tools/hangtrap/base/value.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define SCRATCH_SIZE ((size_t)256 << 10)
#define MAX_DEFERRED 100 /* so that an index is no longer than "[]" */
/* Threads' recent calls are nearly half of a large log, and a report looks at those of a few ranks. */
#define DEFERRED_KEY "recent"
#define DEFERRED_START ",\"" DEFERRED_KEY "\":["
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

/* Returns the end of the array that starts at `at`, or NULL if it has none or holds an escape. */
static const char *end_of_array(const char *at, const char *end)
{
    bool quoted = false;
    for (int depth = 0; at < end && *at != '\\'; at++) {
        quoted ^= *at == '"';
        depth += quoted ? 0 : (*at == '[') - (*at == ']');
        if (depth == 0)
            return at + 1;
    }
    return NULL;
}

/* A text from which the arrays under DEFERRED_KEY were taken. Each left its index in `deferred` behind. */
struct source {
    struct ht_text rest;
    const char *deferred[MAX_DEFERRED];
    size_t count;
};

static void defer_arrays(struct source *source, const char *text, const char *end)
{
    const char *key;
    while (source->count < MAX_DEFERRED &&
           (key = memmem(text, (size_t)(end - text), DEFERRED_START, strlen(DEFERRED_START)))) {
        const char *array = key + strlen(DEFERRED_START) - 1;
        const char *after = end_of_array(array, end);
        if (!after)
            break;
        ht_text_bytes(&source->rest, text, (size_t)(array - text));
        ht_text_int(&source->rest, (int64_t)source->count);
        source->deferred[source->count++] = ht_intern(array, (size_t)(after - array));
        text = after;
    }
    ht_text_bytes(&source->rest, text, (size_t)(end - text));
}

static bool convert(const struct source *source, json_t *json, struct ht_value *value, int depth);

static bool convert_array(const struct source *source, json_t *json, struct ht_value *value, int depth)
{
    size_t count = json_array_size(json);
    struct ht_value *elements = scratch_alloc(count * sizeof *elements);
    bool good = elements;

    for (size_t i = 0; good && i < count; i++)
        good = convert(source, json_array_get(json, i), &elements[i], depth + 1);
    if (good)
        *value = (struct ht_value){HT_ARRAY, (uint32_t)count,
                                   .elements = ht_intern(elements, count * sizeof *elements)};
    scratch_free(elements);
    return good;
}

static bool convert_object(const struct source *source, json_t *json, struct ht_value *value, int depth)
{
    size_t count = json_object_size(json);
    struct ht_members_by_key *object = scratch_alloc(sizeof *object + count * sizeof *object->values);
    const char **keys = scratch_alloc(count * sizeof *keys);
    void *member = json_object_iter(json);
    bool good = object && keys;

    for (size_t i = 0; good && i < count; i++, member = json_object_iter_next(json, member)) {
        keys[i] = ht_intern_string(json_object_iter_key(member));
        struct ht_value *own = &object->values[i];
        good = convert(source, json_object_iter_value(member), own, depth + 1);
        if (good && own->kind == HT_INTEGER && (uint64_t)own->integer < source->count &&
            strcmp(keys[i], DEFERRED_KEY) == 0)
            *own = (struct ht_value){HT_UNPARSED, .string = source->deferred[own->integer]};
    }
    if (good) {
        size_t size = sizeof *object + count * sizeof *object->values;
        object->keys = ht_intern(keys, count * sizeof *keys);
        /* Hardly any two whole records are equal. */
        *value = (struct ht_value){HT_OBJECT, (uint32_t)count,
                                   .object = depth ? ht_intern(object, size)
                                                   : memcpy(ht_alloc(size, 1), object, size)};
    }
    scratch_free(keys);
    scratch_free(object);
    return good;
}

static bool convert(const struct source *source, json_t *json, struct ht_value *value, int depth)
{
    if (json_is_object(json))
        return depth < HT_NESTING_LIMIT && convert_object(source, json, value, depth);
    if (json_is_array(json))
        return depth < HT_NESTING_LIMIT && convert_array(source, json, value, depth);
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

const struct ht_value *ht_parse(const char *text, size_t length, const char **error)
{
    struct ht_value value;
    json_error_t failure;

    scratch.used = 0;
    scratch.spilled = false;
    scratch.active = true;
    char *rest = scratch_alloc(length + 1);
    struct source source = {.rest = ht_text_in(rest ? rest : ht_alloc(length + 1, 1), length + 1)};
    defer_arrays(&source, text, text + length);
    json_t *json =
        json_loadb(source.rest.data, source.rest.length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &failure);
    bool good = json && convert(&source, json, &value, 0);
    if (scratch.spilled)
        json_decref(json);
    scratch_free(rest);
    scratch.active = false;

    if (good)
        return memcpy(HT_NEW(struct ht_value, 1), &value, sizeof value);
    *error = json ? TOO_DEEP(HT_NESTING_LIMIT) : explain(&failure);
    return NULL;
}
