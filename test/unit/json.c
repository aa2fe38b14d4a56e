/* Links: shim/base/json.c common/text.c */
#include "shim/base/json.h"
#include "test/unit/unit.h"

START_TEST(members_nest_and_numbers_are_exact)
{
    char buffer[128];
    struct ht_text json = HT_TEXT(buffer);

    ht_json_object(&json, NULL);
    ht_json_array(&json, "a");
    ht_json_int(&json, NULL, INT64_MIN);
    ht_json_seconds(&json, NULL, 2050);
    ht_json_seconds(&json, NULL, -5);
    ht_json_seconds(&json, NULL, 0);
    ht_json_end_array(&json);
    ht_json_hex(&json, "b", UINT64_MAX);
    ht_json_end_object(&json);
    ck_assert_str_eq(buffer, "{\"a\":[-9223372036854775808,2.05,-0.005,0],\"b\":\"ffffffffffffffff\"}");
}
END_TEST

START_TEST(any_bytes_make_a_valid_string)
{
    char buffer[128];
    struct ht_text json = HT_TEXT(buffer);

    ht_json_string(&json, NULL, "\"\\\n\033\xc3\xa9\xff\xc0\x80\xed\xa0\x80\xe2\x82");
    ck_assert_str_eq(
        buffer, "\"\\\"\\\\\\u000a\\u001b\xc3\xa9\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\"");
}
END_TEST

START_TEST(an_overflow_is_flagged_and_can_be_taken_back)
{
    char buffer[8];
    struct ht_text json = HT_TEXT(buffer);

    ht_json_array(&json, NULL);
    ht_json_string(&json, NULL, "far too long");
    ck_assert(json.overflow);
    ht_json_rewind(&json, 1);
    ht_json_bool(&json, NULL, true);
    ht_json_end_array(&json);
    ck_assert(!json.overflow);
    ck_assert_str_eq(buffer, "[true]");
}
END_TEST

UNIT_MAIN(members_nest_and_numbers_are_exact, any_bytes_make_a_valid_string,
          an_overflow_is_flagged_and_can_be_taken_back)
