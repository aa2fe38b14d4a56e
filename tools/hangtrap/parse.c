/* Turns JSON text into values. Jansson's own tree is ten times their size, so it lives only for one line. */
#include "tools/hangtrap/value.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define SCRATCH_SIZE ((size_t)256 << 10)
#define DEFERRED_KEY "recent"
#define DEFERRED_START "\"" DEFERRED_KEY "\":["
#define DEFERRED_MAX 64
#define DEFERRED_DEPTH 8
#define STRINGIFY(x) #x
#define TOO_DEEP(limit) "nested more than " STRINGIFY(limit) " deep"

/* While a line is parsed, Jansson allocates from here, which takes no lock and needs no freeing. */
static __thread struct {
    _Alignas(16) char data[SCRATCH_SIZE];
    size_t used;
    bool active, spilled;
} scratch;

/* Threads' recent calls are nearly half of a large log, and a report looks at those of a few ranks. So they
 * are lifted out of the line, leaving their index here, and kept as text until they are asked for. */
static __thread struct {
    const char *texts[DEFERRED_MAX];
    size_t count;
} deferred;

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

/* Returns the end of the array that starts at `at`, or NULL if it is odd in any way, and so Jansson's to
 * judge. */
static const char *end_of_array(const char *at, const char *end)
{
    bool quoted = false;
    for (int depth = 0; at < end && *at >= ' ' && *at != '\\' && depth <= DEFERRED_DEPTH; at++) {
        quoted ^= *at == '"';
        depth += quoted ? 0 : (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (depth == 0)
            return at + 1;
    }
    return NULL;
}

/* Copies a line to `rest`, less the deferred arrays. An index is no longer than the "[]" that it replaces. */
static void defer_arrays(const char *text, const char *end, struct ht_text *rest)
{
    for (deferred.count = 0; deferred.count < DEFERRED_MAX;) {
        const char *key = memmem(text, (size_t)(end - text), DEFERRED_START, strlen(DEFERRED_START));
        const char *array = key ? key + strlen(DEFERRED_START) - 1 : NULL;
        const char *after = array ? end_of_array(array, end) : NULL;
        if (!after)
            break;
        ht_text_bytes(rest, text, (size_t)(array - text));
        ht_text_int(rest, (int64_t)deferred.count);
        deferred.texts[deferred.count++] = ht_intern(array, (size_t)(after - array));
        text = after;
    }
    ht_text_bytes(rest, text, (size_t)(end - text));
}

static void restore_deferred(const char *key, struct ht_value *value)
{
    if (value->kind == HT_INTEGER && (uint64_t)value->integer < deferred.count &&
        strcmp(key, DEFERRED_KEY) == 0)
        *value = (struct ht_value){HT_UNPARSED, .string = deferred.texts[value->integer]};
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
        *value = (struct ht_value){HT_ARRAY, (uint32_t)count,
                                   .elements = ht_intern(elements, count * sizeof *elements)};
    scratch_free(elements);
    return good;
}

static bool convert_object(json_t *json, struct ht_value *value, int depth)
{
    size_t count = json_object_size(json);
    size_t size = sizeof(struct ht_members_by_key) + count * sizeof(struct ht_value);
    struct ht_members_by_key *object = scratch_alloc(size);
    const char **keys = scratch_alloc(count * sizeof *keys);
    void *member = json_object_iter(json);
    bool good = object && keys;

    for (size_t i = 0; good && i < count; i++, member = json_object_iter_next(json, member)) {
        keys[i] = ht_intern_string(json_object_iter_key(member));
        good = convert(json_object_iter_value(member), &object->values[i], depth + 1);
        if (good)
            restore_deferred(keys[i], &object->values[i]);
    }
    if (good) {
        object->keys = ht_intern(keys, count * sizeof *keys);
        *value = (struct ht_value){HT_OBJECT, (uint32_t)count, .object = ht_intern(object, size)};
    }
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

const struct ht_value *ht_parse(const char *text, size_t length, const char **error)
{
    json_error_t failure;
    struct ht_value value;

    scratch.used = 0;
    scratch.spilled = false;
    scratch.active = true;
    char *copy = scratch_alloc(length + 1);
    struct ht_text rest = ht_text_in(copy ? copy : ht_alloc(length + 1, 1), length + 1);
    defer_arrays(text, text + length, &rest);
    json_t *json = json_loadb(rest.data, rest.length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &failure);
    bool good = json && convert(json, &value, 0);
    if (scratch.spilled)
        json_decref(json);
    scratch_free(copy);
    scratch.active = false;
    if (good)
        return memcpy(HT_NEW(struct ht_value, 1), &value, sizeof value);
    *error = json ? TOO_DEEP(HT_NESTING_LIMIT) : explain(&failure);
    return NULL;
}
