/* The MPI tables at sizes that a test job cannot reach, on a model of MPI's groups.
 * Links: shim/api/mpi/members.c shim/api/mpi/comms.c shim/api/mpi/requests.c shim/api/mpi/channels.c
 * shim/api/mpi/calls.c shim/base/json.c common/text.c -ffunction-sections -Wl,--gc-sections */
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/requests.h"
#include "test/unit/unit.h"

#include <string.h>

enum { WORLD_SIZE = 100000, WORLD_GROUP = 1, COMM_GROUP, SUBSET_GROUP };

struct ht_mpi_library ht_mpi;

static int members[WORLD_SIZE], member_count, subset[WORLD_SIZE], subset_count;
static long comparisons; /* that Open MPI's search would make */

const struct ht_call_info *ht_call_info(unsigned id __attribute__((unused)))
{
    ck_abort_msg("the tables need no call's name");
}

uintptr_t ht_mpi_handle_at(uintptr_t address)
{
    return *(const uintptr_t *)address;
}

static int comm_group(uintptr_t comm, uintptr_t *group)
{
    *group = comm == ht_mpi.world ? WORLD_GROUP : COMM_GROUP;
    return 0;
}

static int group_size(uintptr_t group, int *size)
{
    *size = group == WORLD_GROUP ? WORLD_SIZE : member_count;
    return 0;
}

static int group_incl(uintptr_t group, int count, const int *ranks, uintptr_t *result)
{
    ck_assert_uint_eq(group, WORLD_GROUP);
    for (subset_count = 0; subset_count < count; subset_count++) {
        subset[subset_count] = ranks[subset_count];
        if (ranks[subset_count] < 0 || ranks[subset_count] >= WORLD_SIZE)
            ck_abort_msg("MPI would end the job for rank %d", ranks[subset_count]);
    }
    *result = SUBSET_GROUP;
    return 0;
}

static int translate(uintptr_t from, int count, const int *ranks, uintptr_t to, int *results)
{
    ck_assert_uint_eq(from, COMM_GROUP);
    for (int i = 0; i < count; i++) {
        results[i] = to == WORLD_GROUP ? members[ranks[i]] : HT_MPI_UNDEFINED;
        comparisons += to == WORLD_GROUP ? WORLD_SIZE : subset_count;
        for (int k = 0; to == SUBSET_GROUP && k < subset_count; k++)
            if (subset[k] == members[ranks[i]])
                results[i] = k;
    }
    return 0;
}

static int group_free(uintptr_t *group)
{
    *group = 0;
    return 0;
}

static void start(enum ht_mpi_flavour flavour)
{
    ht_mpi = (struct ht_mpi_library){.flavour = flavour,
                                     .size = WORLD_SIZE,
                                     .world = 0x1000,
                                     .self = 0x2000,
                                     .comm_group = comm_group,
                                     .group_size = group_size,
                                     .group_incl = group_incl,
                                     .group_translate_ranks = translate,
                                     .group_free = group_free};
    member_count = 0;
    ht_mpi_comms_start();
}

static void add_run(int first, int step, int length)
{
    for (int i = 0; i < length; i++)
        members[member_count++] = first + i * step;
}

START_TEST(a_large_communicator_is_listed_exactly_and_in_linear_time)
{
    for (enum ht_mpi_flavour flavour = HT_MPI_OPEN_MPI; flavour <= HT_MPI_MPICH; flavour++) {
        char buffer[200];
        struct ht_text json = HT_TEXT(buffer);

        start(flavour);
        add_run(50000, 1, 50000);
        add_run(49998, -2, 25000);
        add_run(1, 2, 66);
        add_run(777, 1, 1);
        const struct ht_mpi_members *list = ht_mpi_members_of(5, false);
        ht_mpi_json_members(&json, NULL, list);
        ck_assert_str_eq(buffer, "\"50000-99999,49998-0:2,1-131:2,777\"");
        for (int rank = 0; rank < member_count; rank += 7)
            if (ht_mpi_world_rank(list, rank) != members[rank])
                ck_abort_msg("rank %d is wrong", rank);
        ck_assert_int_eq(ht_mpi_world_rank(list, member_count), -1);
        if (flavour == HT_MPI_OPEN_MPI)
            ck_assert_int_lt(comparisons, 100L * WORLD_SIZE);
    }
}
END_TEST

START_TEST(a_list_that_is_too_irregular_or_leaves_the_world_is_unknown)
{
    start(HT_MPI_OPEN_MPI);
    for (int i = 0; i < 1000; i++)
        add_run(10 * i, 1, 2);
    ck_assert_ptr_null(ht_mpi_members_of(5, false));
    member_count = 0;
    add_run(0, 1, 3);
    add_run(HT_MPI_UNDEFINED, 0, 1);
    ck_assert_ptr_null(ht_mpi_members_of(5, false));
}
END_TEST

static uint64_t duplicate(uintptr_t handle, uint32_t number)
{
    struct ht_call call = {.id = HT_CALL_MPI_Comm_dup};
    struct ht_mpi_comm comm;

    *(struct ht_mpi_arguments *)call.arg = (struct ht_mpi_arguments){.comm = 0x1000, .number = number};
    ht_mpi_comm_made(&call, HT_MPI_DUP, (uintptr_t)&handle);
    return ht_mpi_comm_read(ht_mpi_comm_place((uint32_t)handle), &comm) ? comm.id : 0;
}

START_TEST(freed_communicators_make_room_and_live_ones_are_never_displaced)
{
    start(HT_MPI_MPICH);
    uint64_t kept = duplicate(0x3000, 1);
    for (uint32_t i = 0; i < 20000; i++) {
        if (!duplicate(0x10000 + 48 * i, i + 2))
            ck_abort_msg("no room for communicator %u", i);
        ht_mpi_comm_freed(0x10000 + 48 * i);
    }

    int known = 0;
    for (uint32_t i = 0; i < 3000; i++)
        known += duplicate(0x84000000 + i, i + 30000) != 0;
    ck_assert_int_gt(known, 900);
    ck_assert_int_lt(known, HT_MPI_COMMS);
    ck_assert_uint_eq(ht_mpi_comm_place(0x3000)->id, kept);
    ck_assert_uint_eq(ht_mpi_comm_place(0x1000)->id, HT_MPI_WORLD_ID);
}
END_TEST

static int count_known(uint32_t made)
{
    struct ht_mpi_request request;
    int known = 0;

    for (uint32_t i = 1; i <= made; i++) {
        uint32_t key = ht_mpi_request_key(768 * i);
        *ht_mpi_request_claim(key) = (struct ht_mpi_request){key, HT_CALL_MPI_Irecv, {.tag = (int)i}, {0}};
    }
    for (uint32_t i = 1; i <= made; i++) {
        if (ht_mpi_request_read(768 * i, &request) && ++known && request.arguments.tag != (int)i)
            ck_abort_msg("request %u has another's arguments", i);
    }
    return known;
}

START_TEST(a_request_that_is_crowded_out_is_unknown_and_never_wrong)
{
    ck_assert_int_eq(count_known(1000), 1000);
    ck_assert_int_lt(count_known(10000), 10000);
}
END_TEST

UNIT_MAIN(a_large_communicator_is_listed_exactly_and_in_linear_time,
          a_list_that_is_too_irregular_or_leaves_the_world_is_unknown,
          freed_communicators_make_room_and_live_ones_are_never_displaced,
          a_request_that_is_crowded_out_is_unknown_and_never_wrong)
