/* Turns JSON text into values. Jansson would need minutes for the logs of a million ranks, but their records
 * differ only in their scalars. So it parses each skeleton once, into a template that the scalars fill. */
#include "tools/hangtrap/base/skeleton.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define SHORT_LIMIT 1e15      /* integers below it have at most HT_SHORT_DIGITS */
#define MILLIONTHS_LIMIT 5e11 /* what fits a value */
#define STRINGIFY(x) #x
#define TOO_DEEP(limit) "nested more than " STRINGIFY(limit) " deep"

/* All of it lives in the pool. */
static __thread struct parser {
    unsigned generation; /* of the pool */
    struct ht_skeleton skeleton;
    struct ht_map templates;
    uint64_t *stack; /* the arrays and objects that are being filled, a word for each value */
    size_t stack_size;
    struct ht_value result;
} parser;

__attribute__((constructor)) static void seed_jansson(void)
{
    json_object_seed(0); /* before there are threads to race for it */
}

static bool convert(json_t *json, struct ht_value *value, int depth);

static bool convert_array(json_t *json, struct ht_value *value, int depth)
{
    size_t count = json_array_size(json);
    struct ht_array *array = ht_alloc(1, sizeof *array + count * sizeof *array->values);

    array->count = count;
    *value = ht_pointing(HT_ARRAY, array);
    for (size_t i = 0; i < count; i++)
        if (!convert(json_array_get(json, i), &array->values[i], depth + 1))
            return false;
    return true;
}

static bool convert_object(json_t *json, struct ht_value *value, int depth)
{
    size_t count = json_object_size(json);
    struct ht_object *object = ht_alloc(1, sizeof *object + count * sizeof *object->values);
    struct ht_keys *keys = ht_alloc(1, sizeof *keys + count * sizeof *keys->names);
    void *member = json_object_iter(json);

    keys->count = count;
    *value = ht_pointing(HT_OBJECT, object);
    for (size_t i = 0; i < count; i++, member = json_object_iter_next(json, member)) {
        keys->names[i] = ht_intern_string(json_object_iter_key(member));
        if (!convert(json_object_iter_value(member), &object->values[i], depth + 1))
            return false;
    }
    object->keys = ht_intern(keys, sizeof *keys + count * sizeof *keys->names);
    return true;
}

/* A short integer can only be the index that number_skeleton put in a scalar's stead. */
static struct ht_value convert_integer(int64_t integer)
{
    if (integer >= 0 && (uint64_t)integer < parser.skeleton.scalars.count)
        return (struct ht_value){HT_HOLE, integer};
    return ht_pointing(HT_WIDE_INTEGER, ht_intern(&integer, sizeof integer));
}

/* No time or share is as large as SHORT_LIMIT, and sums of smaller ones stay finite. */
static struct ht_value convert_real(double real)
{
    if (real > -MILLIONTHS_LIMIT && real < MILLIONTHS_LIMIT)
        return (struct ht_value){HT_MILLIONTHS, (int64_t)(real * HT_MILLION + (real < 0 ? -0.5 : 0.5))};
    return real > -SHORT_LIMIT && real < SHORT_LIMIT ? (struct ht_value){HT_INTEGER, (int64_t)real}
                                                     : (struct ht_value){HT_NULL, 0};
}

static bool convert(json_t *json, struct ht_value *value, int depth)
{
    if (json_is_object(json))
        return depth < HT_NESTING_LIMIT && convert_object(json, value, depth);
    if (json_is_array(json))
        return depth < HT_NESTING_LIMIT && convert_array(json, value, depth);
    if (json_is_string(json))
        *value = ht_pointing(HT_STRING, ht_intern_string(json_string_value(json)));
    else if (json_is_integer(json))
        *value = convert_integer(json_integer_value(json));
    else if (json_is_real(json))
        *value = convert_real(json_real_value(json));
    else
        *value = (struct ht_value){json_is_null(json) ? HT_NULL : HT_BOOLEAN, json_is_true(json)};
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

/* Makes the skeleton JSON again, with each scalar's index in its stead. The caller frees `writer->data`. */
static void number_skeleton(const struct ht_skeleton *skeleton, struct ht_writer *writer)
{
    FILE *out = ht_writer_open(writer);
    size_t done = 0;

    for (size_t i = 0; i < skeleton->scalars.count; i++) {
        const struct ht_scalar *scalar = &skeleton->scalars.items[i];
        fwrite(skeleton->text + done, 1, scalar->offset - done, out);
        if (scalar->key)
            fprintf(out, "\"%c%zu\"", HT_KEY_MARK, i);
        else
            fprintf(out, " %zu ", i);
        done = scalar->offset + 1;
    }
    fwrite(skeleton->text + done, 1, skeleton->length - done, out);
    fclose(out);
}

static struct ht_value *make_template(const struct ht_skeleton *skeleton, const char **error)
{
    struct ht_value *template = HT_NEW(struct ht_value, 1);
    struct ht_writer writer;
    json_error_t failure;

    number_skeleton(skeleton, &writer);
    json_t *json = json_loadb(writer.data, writer.length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &failure);
    bool good = json && convert(json, template, 0);
    if (!good)
        *error = json ? TOO_DEEP(HT_NESTING_LIMIT) : explain(&failure);
    json_decref(json);
    free(writer.data);
    return good ? template : NULL;
}

static const char *fill_key(const char *name)
{
    size_t index = *name == HT_KEY_MARK ? strtoul(name + 1, NULL, 10) : SIZE_MAX;
    const struct ht_scalar *scalar =
        index < parser.skeleton.scalars.count ? &parser.skeleton.scalars.items[index] : NULL;
    return scalar && scalar->key ? ht_target(&scalar->value) : name;
}

static const struct ht_keys *fill_keys(const struct ht_keys *template, void *room)
{
    struct ht_keys *keys = room;
    bool changed = false;

    keys->count = template->count;
    for (size_t i = 0; i < template->count; i++) {
        keys->names[i] = fill_key(template->names[i]);
        changed |= keys->names[i] != template->names[i];
    }
    return changed ? ht_share(keys, sizeof *keys + keys->count * sizeof *keys->names) : template;
}

/* `room` is free stack, where a `whole` text's own members stay. */
static struct ht_value fill(const struct ht_value *template, void *room, bool whole)
{
    const struct ht_value *from;
    struct ht_value *to;
    size_t count;

    if (template->kind == HT_ARRAY) {
        const struct ht_array *array = ht_target(template);
        count = ((struct ht_array *)room)->count = array->count;
        from = array->values;
        to = ((struct ht_array *)room)->values;
    } else if (template->kind == HT_OBJECT) {
        const struct ht_object *object = ht_target(template);
        count = object->keys->count;
        ((struct ht_object *)room)->keys = fill_keys(object->keys, room);
        from = object->values;
        to = ((struct ht_object *)room)->values;
    } else {
        return template->kind == HT_HOLE ? parser.skeleton.scalars.items[template->word].value : *template;
    }
    for (size_t i = 0; i < count; i++)
        to[i] = from[i].kind == HT_HOLE ? parser.skeleton.scalars.items[from[i].word].value
                                        : fill(&from[i], to + count, false);

    size_t size = (size_t)((char *)(to + count) - (char *)room);
    return ht_pointing(template->kind, whole ? room : ht_share(room, size));
}

const struct ht_value *ht_parse_briefly(const char *text, size_t length, const char **error)
{
    struct ht_skeleton *skeleton = &parser.skeleton;

    if (parser.generation != ht_pool_generation())
        parser = (struct parser){.generation = ht_pool_generation()};
    ht_take_scalars(skeleton, text, length);

    /* The count tells a stray byte in damaged text from one that stands for a scalar. */
    void **template = ht_map_at(&parser.templates, (uintptr_t)ht_intern(skeleton->text, skeleton->length),
                                skeleton->scalars.count);
    if (!*template && !(*template = make_template(skeleton, error)))
        return NULL;
    if (2 * skeleton->length > parser.stack_size) {
        parser.stack_size = 4 * skeleton->length;
        parser.stack = HT_NEW(uint64_t, parser.stack_size);
    }
    parser.result = fill(*template, parser.stack, true);
    return &parser.result;
}

static bool is_among(const char *key, const char *const *keys)
{
    for (; keys && *keys; keys++)
        if (**keys == *key && strcmp(*keys, key) == 0)
            return true;
    return false;
}

static struct ht_value keep_object(struct ht_object *object, const char *const *omitted)
{
    struct ht_keys *keys = (struct ht_keys *)&object->values[object->keys->count];

    keys->count = 0;
    for (size_t i = 0; i < object->keys->count; i++) {
        if (is_among(object->keys->names[i], omitted))
            continue;
        object->values[keys->count] = object->values[i];
        keys->names[keys->count++] = object->keys->names[i];
    }
    object->keys = ht_share(keys, sizeof *keys + keys->count * sizeof *keys->names);
    return ht_pointing(HT_OBJECT, ht_share(object, sizeof *object + keys->count * sizeof *object->values));
}

const struct ht_value *ht_keep(const struct ht_value *brief, const char *const *omitted)
{
    const struct ht_array *array = (const struct ht_array *)parser.stack;
    struct ht_value kept = *brief;

    if (brief->kind == HT_OBJECT)
        kept = keep_object((struct ht_object *)parser.stack, omitted);
    else if (brief->kind == HT_ARRAY)
        kept = ht_pointing(HT_ARRAY, ht_share(array, sizeof *array + array->count * sizeof *array->values));
    return ht_share(&kept, sizeof kept);
}
