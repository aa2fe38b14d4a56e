/* Links: shim/node/semaphore.c shim/system.c common/text.c */
#include "shim/node/semaphore.h"
#include "test/unit/unit.h"

#include <unistd.h>

/* The outcomes are asserted after the set is removed, so that a failure leaves nothing behind. */
START_TEST(only_the_holder_that_was_seen_is_left_behind)
{
    int id = ht_semaphore_open(1000 + (unsigned)getpid(), 1);
    enum ht_take first = ht_semaphore_take(id, 0, 0);
    struct ht_semaphore_view stale = ht_semaphore_look(id);

    ht_semaphore_give(id, 0);
    enum ht_take second = ht_semaphore_take(id, 0, 0);
    bool moved_on_stale = ht_semaphore_leave_behind(id, &stale);
    struct ht_semaphore_view fresh = ht_semaphore_look(id);
    bool moved = ht_semaphore_leave_behind(id, &fresh), moved_twice = ht_semaphore_leave_behind(id, &fresh);
    struct ht_semaphore_view after = ht_semaphore_look(id);
    ht_semaphore_close(id);

    ck_assert(first == HT_TAKE_DONE && second == HT_TAKE_DONE);
    ck_assert(!moved_on_stale && moved && !moved_twice);
    ck_assert_uint_eq(after.lane, 1);
    ck_assert_int_eq(after.turns, fresh.turns);
}
END_TEST

UNIT_MAIN(only_the_holder_that_was_seen_is_left_behind)
