/* Links: shim/pin/ledger.c shim/base/json.c common/text.c shim/base/api.c */
#include "shim/pin/ledger.h"

#include "shim/base/api.h"
#include "shim/stack/stack.h"
#include "test/unit/unit.h"

#include <pthread.h>
#include <string.h>

static const struct ht_api no_calls = {.name = "test"};
HT_LIST_APIS(&no_calls);

void ht_json_caller(struct ht_text *json, const char *key, uintptr_t address)
{
    ht_json_hex(json, key, address);
}

static void add(enum ht_ledger_kind kind, uintptr_t key, uintptr_t address, size_t length)
{
    ht_ledger_add(key, &(struct ht_ledger_entry){address, length, .kind = kind, .gpu = 1});
}

static const char *shown(uintptr_t address, size_t length)
{
    static char buffer[4096];
    struct ht_text json = HT_TEXT(buffer);
    ht_json_ledger(&json, address, length);
    return buffer;
}

START_TEST(ranges_that_only_touch_do_not_overlap)
{
    add(HT_LEDGER_DEVICE, 0x1000, 0x1000, 0x1000);
    ck_assert_str_eq(shown(0, 0x1000), "\"ledger\":[]");
    ck_assert_str_eq(shown(0x2000, SIZE_MAX), "\"ledger\":[]");
    ck_assert_ptr_nonnull(strstr(shown(0x1fff, 1), "device"));
    ck_assert_ptr_nonnull(strstr(shown(1, SIZE_MAX), "device"));
}

START_TEST(an_entry_is_taken_once_and_only_by_its_kind)
{
    struct ht_ledger_entry entry;
    add(HT_LEDGER_MANAGED, 0x1000, 0x1000, 7);
    ck_assert(!ht_ledger_take(HT_LEDGER_REGISTERED, 0x1000, &entry));
    ck_assert(ht_ledger_take(HT_LEDGER_DEVICE, 0x1000, &entry));
    ck_assert_uint_eq(entry.length, 7);
    ck_assert(!ht_ledger_take(HT_LEDGER_DEVICE, 0x1000, &entry));
}

START_TEST(a_reused_key_replaces_its_stale_entry)
{
    add(HT_LEDGER_DEVICE, 0x1000, 0x1000, 0x1000);
    add(HT_LEDGER_DEVICE, 0x1000, 0x1000, 0x10);
    ck_assert_str_eq(shown(0x1800, 1), "\"ledger\":[]");
}

START_TEST(verbs_entries_do_not_hide_cudas_and_outlive_a_reset)
{
    for (uintptr_t key = 8; key < 800; key += 8)
        add(HT_LEDGER_VERBS, key, 0x1000, 0x1000);
    add(HT_LEDGER_DEVICE, 0x1000, 0x1000, 0x1000);
    ck_assert_ptr_nonnull(strstr(shown(0x1000, 1), "device"));
    ht_ledger_forget_gpu(1);
    ck_assert_ptr_null(strstr(shown(0x1000, 1), "device"));
    ck_assert_ptr_nonnull(strstr(shown(0x1000, 1), "verbs"));
}

START_TEST(a_full_ledger_counts_what_it_loses_and_is_as_good_as_new_once_emptied)
{
    struct ht_ledger_entry entry;

    for (uintptr_t round = 0; round < 5; round++) {
        uintptr_t base = (round + 1) << 40;
        for (uintptr_t i = 0; i < 4096; i++)
            add(HT_LEDGER_DEVICE, base + (i << 21), base + (i << 21), i + 1);
        for (uintptr_t i = round % 2; i < 4096; i += 2) {
            ck_assert(ht_ledger_take(HT_LEDGER_DEVICE, base + (i << 21), &entry));
            ck_assert_uint_eq(entry.length, i + 1);
        }
        ht_ledger_forget_gpu(1);
        ck_assert_str_eq(shown(0, SIZE_MAX), "\"ledger\":[]");
    }
    for (uintptr_t i = 1; i <= 4099; i++)
        add(HT_LEDGER_DEVICE, i << 21, i << 21, 1);
    ck_assert_str_eq(shown(0, 1), "\"ledger\":[],\"ledger_lost\":3");
}

static void *churn(void *base)
{
    struct ht_ledger_entry entry;
    for (uintptr_t i = 0; i < 20000; i++) {
        uintptr_t key = (uintptr_t)base + i % 512 * 64;
        add(HT_LEDGER_VERBS, key, key, i);
        if (!ht_ledger_take(HT_LEDGER_VERBS, key, &entry) || entry.length != i)
            return base;
    }
    return NULL;
}

START_TEST(threads_keep_their_entries_apart)
{
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, churn, (void *)((i + 1) << 20));
    for (int i = 0; i < 4; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
    }
    ck_assert_str_eq(shown(0, SIZE_MAX), "\"ledger\":[]");
}

UNIT_MAIN(ranges_that_only_touch_do_not_overlap, an_entry_is_taken_once_and_only_by_its_kind,
          a_reused_key_replaces_its_stale_entry, verbs_entries_do_not_hide_cudas_and_outlive_a_reset,
          a_full_ledger_counts_what_it_loses_and_is_as_good_as_new_once_emptied,
          threads_keep_their_entries_apart)
