/* Links: tools/hangtrap/base/pool.c tools/hangtrap/base/parse.c tools/hangtrap/base/value.c
 * tools/hangtrap/base/skeleton.c
 * tools/hangtrap/base/ranks.c tools/hangtrap/base/strings.c tools/hangtrap/base/escape.c common/text.c
 * -ljansson -lm */
#include "test/unit/unit.h"
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/base/ranks.h"
#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/base/value_layout.h"

#include <jansson.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

enum { THREADS = 4, RECORDS = 3000 };

static const struct ht_value *parse(const char *text)
{
    const char *error = NULL;
    const struct ht_value *brief = ht_parse_briefly(text, strlen(text), &error);
    return brief ? ht_keep(brief, NULL) : NULL;
}

START_TEST(wrong_kinds_read_as_missing)
{
    const struct ht_value *record = parse("{\"n\":7,\"s\":\"ff\",\"a\":[1.5],\"z\":null,\"huge\":1e300}");
    ck_assert_int_eq(ht_int(record, "n", -1), 7);
    ck_assert_uint_eq(ht_hex(record, "s"), 255);
    ck_assert_double_eq(ht_number(ht_last(ht_get(record, "a")), NULL, 0), 1.5);
    ck_assert_int_eq(ht_int(record, "s", -1), -1);
    ck_assert_str_eq(ht_string(record, "n"), "");
    ck_assert_double_eq(ht_number(record, "huge", 2), 2);
    ck_assert_ptr_null(ht_get(record, "z"));
    ck_assert_ptr_null(ht_get(ht_get(record, "a"), "n"));
    ck_assert_ptr_null(ht_last(ht_get(record, "s")));
    ck_assert_ptr_null(ht_at(NULL, 0));
    ck_assert_str_eq(ht_show(parse("{\"to\":1,\"list\":[2,true]}")), "to=1 list=[2, yes]");
}
END_TEST

static bool is_alike(const struct ht_value *value, json_t *json)
{
    size_t count = json_array_size(json) + json_object_size(json);
    void *member = json_object_iter(json);
    double number = json_number_value(json);

    if (ht_length(value) != count || json_is_array(json) != (value->kind == HT_ARRAY) ||
        json_is_object(json) != (value->kind == HT_OBJECT))
        return false;
    for (size_t i = 0; i < count; i++, member = json_object_iter_next(json, member))
        if (!is_alike(ht_at(value, i), member ? json_object_iter_value(member) : json_array_get(json, i)) ||
            (member && strcmp(ht_key_at(value, i), json_object_iter_key(member)) != 0))
            return false;
    if (json_is_integer(json))
        return ht_int(value, NULL, INT64_MIN) == json_integer_value(json);
    if (json_is_real(json))
        return fabs(number) >= 1e15 ||
               fabs(ht_number(value, NULL, NAN) - number) <= 1e-6 + fabs(number) * 1e-11;
    return json_is_string(json) ? ht_is(value, NULL, json_string_value(json))
                                : ht_flag(value, NULL) == json_is_true(json);
}

/* Returns true if the text is valid. */
static bool check_against_jansson(const char *text)
{
    json_error_t error;
    json_t *json = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
    const struct ht_value *value = parse(text);
    bool valid = json;

    if (!json && json_error_code(&error) == json_error_duplicate_key)
        return false; /* JSON does not say which one counts */
    if (valid ? !value || !is_alike(value, json) : value != NULL)
        ck_abort_msg("misread: %s", text);
    json_decref(json);
    return valid;
}

START_TEST(templates_change_nothing_that_jansson_would_read)
{
    static const char sample[] =
        "{\"v\":1,\"t\":1798203837.593,\"u\":-0.0,\"k\":[0,-12,0.1,1e3,true,null,[],{}],\"#1\":\"\\n\","
        "\"9f\":{\"c\":\"x y\",\"g\":\"\",\"h\":999999999999999,\"i\":-4611686018427387904}}";
    static const char bytes[] = "{}[]\",:.-+eE0159abcdtvu#?\\ \t\x7f\xc3";
    unsigned seed = 1, valid = 0, tries = 20000;

    ck_assert(check_against_jansson(sample));
    for (unsigned i = 0; i < tries; i++) {
        char text[sizeof sample + 3];
        memcpy(text, sample, sizeof sample);
        for (int edits = 1 + rand_r(&seed) % 3; edits > 0; edits--) {
            char *at = text + (size_t)rand_r(&seed) % strlen(text);
            int kind = rand_r(&seed) % 3; /* delete, replace or insert */
            if (kind == 0)
                memmove(at, at + 1, strlen(at));
            else if (kind == 2)
                memmove(at + 1, at, strlen(at) + 1);
            if (kind)
                *at = bytes[(size_t)rand_r(&seed) % strlen(bytes)];
        }
        valid += check_against_jansson(text);
    }
    ck_assert(valid > tries / 50 && valid < tries);
}
END_TEST

START_TEST(records_that_differ_only_in_what_is_left_out_are_stored_once)
{
    const struct ht_value *kept[2];
    const char *error;

    for (int rank = 0; rank < 2; rank++) {
        const char *text = ht_sprintf("{\"rank\":%d,\"code\":124,\"calls\":{\"x\":[1]}}", rank);
        kept[rank] =
            ht_keep(ht_parse_briefly(text, strlen(text), &error), (const char *const[]){"rank", NULL});
    }
    ck_assert_ptr_eq(kept[0], kept[1]);
    ck_assert_str_eq(ht_show(kept[0]), "code=124 calls=[x=[1]]");
}
END_TEST

START_TEST(nesting_stops_exactly_at_the_limit)
{
    char text[2 * HT_NESTING_LIMIT + 3] = "";
    memset(text, '[', HT_NESTING_LIMIT + 1);
    memset(text + HT_NESTING_LIMIT + 1, ']', HT_NESTING_LIMIT + 1);
    ck_assert_ptr_null(parse(text));
    text[2 * HT_NESTING_LIMIT + 1] = '\0';
    ck_assert_ptr_nonnull(parse(text + 1));
}
END_TEST

static void *parse_records(void *results)
{
    for (int i = 0; i < RECORDS; i++)
        ((const struct ht_value **)results)[i] = parse(ht_sprintf("{\"name\":\"c%d\"}", i));
    return NULL;
}

START_TEST(threads_store_equal_strings_once)
{
    static const struct ht_value *results[THREADS][RECORDS];
    pthread_t threads[THREADS];

    for (int t = 0; t < THREADS; t++)
        pthread_create(&threads[t], NULL, parse_records, results[t]);
    for (int t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    for (int i = 1; i < RECORDS; i++)
        if (ht_string(results[0][i], "name") != ht_string(results[i % THREADS][i], "name") ||
            !ht_is(results[0][i], "name", ht_sprintf("c%d", i)))
            ck_abort_msg("record %d", i);
}
END_TEST

START_TEST(a_very_long_record_is_whole)
{
    struct ht_writer writer;
    FILE *out = ht_writer_open(&writer);
    for (int i = 0; i < 50000; i++)
        fprintf(out, "%c{\"i\":%d}", i ? ',' : '[', i);
    fputc(']', out);
    ck_assert_int_eq(ht_int(ht_last(parse(ht_writer_close(&writer))), "i", 0), 49999);
}
END_TEST

START_TEST(ranks_stay_sorted_and_their_text_short)
{
    struct ht_ranks few = {0};
    struct ht_ranks many = {0};

    for (const char *digit = "5303492"; *digit; digit++)
        ht_ranks_add(&few, *digit - '0');
    ck_assert_str_eq(ht_ranks_text(&few), "ranks 0,2-5,9");
    ck_assert(ht_ranks_has(&few, 9) && !ht_ranks_has(&few, 1) && !ht_ranks_has(&many, 0));
    for (int rank = 199998; rank >= 0; rank--)
        HT_PUSH(many, rank & ~1);
    ht_ranks_settle(&many);
    ck_assert_str_eq(ht_ranks_text(&many), "100000 ranks (0,2,4,6,8,10,12,14,16,18,20,22,...)");
}
END_TEST

START_TEST(quantities_round_into_the_next_unit)
{
    static const struct {
        double seconds;
        const char *text;
    } cases[] = {{-1, "0ms"},   {0.35, "350ms"}, {0.9999, "1s"},  {2.54, "2.5s"},
                 {9.97, "10s"}, {59.6, "1m00s"}, {602, "10m02s"}, {3599.9, "1h00m"}};
    for (size_t i = 0; i < HT_COUNT(cases); i++)
        ck_assert_str_eq(ht_duration(cases[i].seconds), cases[i].text);
    ck_assert_str_eq(ht_bytes(1), "1 byte");
    ck_assert_str_eq(ht_bytes(1023 << 10), "1023 KiB");
    ck_assert_str_eq(ht_bytes(3 << 29), "1.5 GiB");
    ck_assert_str_eq(ht_bytes(UINT64_MAX), "16 EiB");
}
END_TEST

START_TEST(only_harmless_characters_pass)
{
    ck_assert_str_eq(ht_printable("é\033\xc2\x9b\xff\xc0\x80\xed\xa0\x80\xe2", false),
                     "é\\x1b\\u009b\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe2");
    ck_assert_str_eq(ht_printable("é\xf0\x9f\x99\x82", true), "\\u00e9\\U0001f642");
    ck_assert_str_eq(ht_escape_html("<a b='\"'>&"), "&lt;a b=&#39;&quot;&#39;&gt;&amp;");
    ck_assert_str_eq(ht_escape_dot("\"\\N\n"), "\\\"\\\\N\\\\x0a");
    ck_assert_str_eq(ht_shorten("éééééé", 5), "éé...");
    ck_assert_str_eq(ht_shorten("ééééé", 5), "ééééé");
}
END_TEST

UNIT_MAIN(templates_change_nothing_that_jansson_would_read,
          records_that_differ_only_in_what_is_left_out_are_stored_once, wrong_kinds_read_as_missing,
          nesting_stops_exactly_at_the_limit, threads_store_equal_strings_once, a_very_long_record_is_whole,
          ranks_stay_sorted_and_their_text_short, quantities_round_into_the_next_unit,
          only_harmless_characters_pass)
