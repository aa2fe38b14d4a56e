/* Links: shim/base/peek.c */
#include "shim/base/peek.h"
#include "test/unit/unit.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void read_up_to_a_guard_page(struct ht_window *window)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), out[16];
    uintptr_t border = (uintptr_t)memory + page, guard = border + page;

    memcpy(memory + page - 3, "across", sizeof "across");
    memcpy(memory + 2 * page - sizeof "end", "end", sizeof "end");
    mprotect(memory + 2 * page, page, PROT_NONE);
    ck_assert(ht_peek_through(window, border - 3, out, sizeof "across"));
    ck_assert_str_eq(out, "across");
    ck_assert(!ht_peek_through(window, guard - 4, out, 8));
    ck_assert(!ht_peek_through(window, 0, out, 1));
    ck_assert(ht_peek_string(window, guard - sizeof "end", out, sizeof out));
    ck_assert_str_eq(out, "end");
    ck_assert(ht_peek_string(window, border - 3, out, 5));
    ck_assert_str_eq(out, "acro");
}

START_TEST(unreadable_memory_is_refused)
{
    read_up_to_a_guard_page(NULL);
    read_up_to_a_guard_page(&(struct ht_window){0});
}
END_TEST

START_TEST(unreadable_memory_is_refused_through_the_pipe)
{
    ht_peek_prepare();
    read_up_to_a_guard_page(NULL);
    read_up_to_a_guard_page(&(struct ht_window){0});
}
END_TEST

UNIT_MAIN(unreadable_memory_is_refused, unreadable_memory_is_refused_through_the_pipe)
