/* Links: common/settings.c common/text.c */
#include "common/settings.h"
#include "test/unit/unit.h"

#include <string.h>

static struct ht_settings settings;
static char warnings[2048];

static void collect(const char *message, void *text)
{
    ht_text_format(text, "%s\n", message);
}

#define LOAD(...) load((char *[]){__VA_ARGS__, NULL})

static void load(char **environment)
{
    struct ht_text text = HT_TEXT(warnings);
    ht_settings_load(&settings, environment, collect, &text);
}

START_TEST(durations_are_read_in_every_documented_form)
{
    static const struct {
        const char *text;
        int64_t milliseconds;
    } cases[] = {{"500ms", 500},       {"90", 90000},    {"1.5m", 90000}, {"2h", 7200000},
                 {"1:30:00", 5400000}, {"2:05", 125000}, {"0", 0},        {" OFF\t", 0},
                 {"2 S", 2000},        {".5s", 500},     {"0.0001", 1},   {"0.1ms", 1}};
    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        int64_t milliseconds = -1;
        ck_assert_msg(ht_parse_duration(cases[i].text, &milliseconds), "%s", cases[i].text);
        ck_assert_int_eq(milliseconds, cases[i].milliseconds);
    }
}
END_TEST

START_TEST(what_is_no_duration_is_refused)
{
    static const char *const cases[] = {"",
                                        ".",
                                        "-1",
                                        "1,5s",
                                        "1e3",
                                        "5x",
                                        "s",
                                        "1:60",
                                        "1:2:3:4",
                                        "1:30m",
                                        "1:",
                                        "9999999999d",
                                        "99999999999999999999"};
    for (size_t i = 0; i < HT_COUNT(cases); i++)
        ck_assert_msg(!ht_parse_duration(cases[i], &(int64_t){0}), "%s", cases[i]);
}
END_TEST

START_TEST(classes_follow_the_timeout_unless_set)
{
    LOAD("HANGTRAP_TIMEOUT_MPI=off", "HANGTRAP_TIMEOUT=2s", "HANGTRAP_TIMEOUT_SYNC=1s");
    ck_assert_int_eq(settings.class_timeout[HT_CLASS_MPI], 0);
    ck_assert_int_eq(settings.class_timeout[HT_CLASS_REGISTER], 2000);
    ck_assert_int_eq(ht_shortest_timeout(&settings), 1000);
}
END_TEST

START_TEST(case_and_space_are_ignored_except_in_paths)
{
    LOAD("HANGTRAP_ACTION= Abort ", "HANGTRAP_SERIALIZE=Context , CUDA", "HANGTRAP_FAULTS=No",
         "HANGTRAP_DIR= /A b ", "HANGTRAP_SLOTS= ");
    ck_assert_str_eq(warnings, "");
    ck_assert_int_eq(settings.action, HT_ACTION_ABORT);
    ck_assert_int_eq(settings.serialize, HT_SERIALIZE_CONTEXT | HT_SERIALIZE_CUDA);
    ck_assert_int_eq(settings.faults, 0);
    ck_assert_int_eq(settings.slots, 1);
    ck_assert_str_eq(settings.dir, "/A b");
}
END_TEST

START_TEST(a_bad_value_keeps_the_default_and_draws_the_nearest_spelling)
{
    LOAD("HANGTRAP_SERIALIZE=cuda,vrebs", "HANGTRAP_LOCKWAIT=1", "HANGTRAP_RETRIES=1.5",
         "HANGTRAP_ACTION=\033[2J");
    ck_assert_int_eq(settings.serialize, HT_SERIALIZE_CUDA | HT_SERIALIZE_VERBS);
    ck_assert_int_eq(settings.retries, 2);
    ck_assert_ptr_nonnull(strstr(warnings, "did you mean verbs?"));
    ck_assert_ptr_nonnull(strstr(warnings, "did you mean HANGTRAP_LOCK_WAIT?"));
    ck_assert_ptr_null(strchr(warnings, '\033'));
}
END_TEST

START_TEST(every_default_is_shown_as_it_is_written)
{
    LOAD("HOME=/");
    for (size_t i = 0; i < ht_setting_count; i++) {
        char shown[64];
        struct ht_text text = HT_TEXT(shown);
        ht_setting_show(&ht_setting_table[i], &settings, &text);
        if (ht_setting_table[i].fallback)
            ck_assert_str_eq(shown, ht_setting_table[i].fallback);
    }
}
END_TEST

UNIT_MAIN(durations_are_read_in_every_documented_form, what_is_no_duration_is_refused,
          classes_follow_the_timeout_unless_set, case_and_space_are_ignored_except_in_paths,
          a_bad_value_keeps_the_default_and_draws_the_nearest_spelling,
          every_default_is_shown_as_it_is_written)
