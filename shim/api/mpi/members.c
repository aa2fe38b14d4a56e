#include "shim/api/mpi/members.h"

#include "shim/api/mpi/library.h"
#include "shim/base/json.h"
#include "shim/base/system.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_RUNS = 512, MAX_KEPT_BYTES = 256 * 1024, CHUNK = 64 };

static size_t bytes_for(int run_count)
{
    return sizeof(struct ht_mpi_members) + (size_t)run_count * sizeof(struct ht_mpi_run);
}

/* Returns the kept list that equals `draft`. Threads that race may each keep a copy, which does no harm. */
static const struct ht_mpi_members *keep(const struct ht_mpi_members *draft)
{
    static const struct ht_mpi_members *newest;
    static size_t kept_bytes;
    size_t bytes = bytes_for(draft->run_count);
    uint64_t hash = ht_hash(HT_HASH_SEED, draft->runs, bytes - sizeof *draft);

    for (const struct ht_mpi_members *kept = HT_LOAD(newest); kept; kept = kept->next)
        if (kept->hash == hash)
            return kept;

    struct ht_mpi_members *copy = HT_ADD(kept_bytes, bytes) <= MAX_KEPT_BYTES ? malloc(bytes) : NULL;
    if (!copy)
        return NULL;
    memcpy(copy, draft, bytes);
    copy->hash = hash;
    do
        copy->next = HT_LOAD(newest);
    while (!HT_CAS(newest, copy->next, copy));
    return copy;
}

static int translate(uintptr_t group, int rank, uintptr_t world)
{
    int result = HT_MPI_UNDEFINED;
    ht_mpi.group_translate_ranks(group, 1, &rank, world, &result);
    return result;
}

/* Returns how many of the group's members from `start` on, up to a chunk, continue a run. */
static int continuation(uintptr_t group, int start, int size, uintptr_t world, const struct ht_mpi_run *run)
{
    int ranks[CHUNK], expected[CHUNK], found[CHUNK], count = 0, matched = 0;

    for (; count < CHUNK && start + count < size; count++) {
        ranks[count] = start + count;
        expected[count] = run->first + (run->length + count) * run->step;
        if (expected[count] < 0 || expected[count] >= ht_mpi.size)
            break;
    }
    if (count == 0)
        return 0;

    /* Open MPI translates each rank by searching the whole target group, which for the world would take
     * quadratic time. So its target is a group of just the expected ranks. */
    bool narrow = ht_mpi.flavour == HT_MPI_OPEN_MPI;
    uintptr_t target = world;
    if (narrow && ht_mpi.group_incl(world, count, expected, &target) != HT_MPI_SUCCESS)
        return 0;
    if (ht_mpi.group_translate_ranks(group, count, ranks, target, found) == HT_MPI_SUCCESS)
        while (matched < count && found[matched] == (narrow ? matched : expected[matched]))
            matched++;
    if (narrow)
        ht_mpi.group_free(&target);
    return matched;
}

static bool list_runs(uintptr_t group, uintptr_t world, struct ht_mpi_members *draft)
{
    for (int start = 0; start < draft->size;) {
        struct ht_mpi_run run = {translate(group, start, world), 1, 1};
        if (run.first < 0 || draft->run_count == MAX_RUNS)
            return false;
        if (start + 1 < draft->size) {
            int second = translate(group, start + 1, world), more;
            if (second < 0)
                return false;
            run = (struct ht_mpi_run){run.first, second - run.first, 2};
            do {
                more = continuation(group, start + run.length, draft->size, world, &run);
                run.length += more;
            } while (more == CHUNK);
        }
        draft->runs[draft->run_count++] = run;
        start += run.length;
    }
    return draft->size > 0;
}

const struct ht_mpi_members *ht_mpi_members_of(uintptr_t comm, bool remote)
{
    struct ht_mpi_members *draft = malloc(bytes_for(MAX_RUNS));
    const struct ht_mpi_members *members = NULL;
    uintptr_t group = 0, world = 0;

    if (draft && (remote ? ht_mpi.comm_remote_group : ht_mpi.comm_group)(comm, &group) == HT_MPI_SUCCESS) {
        if (ht_mpi.comm_group(ht_mpi.world, &world) == HT_MPI_SUCCESS) {
            *draft = (struct ht_mpi_members){0};
            ht_mpi.group_size(group, &draft->size);
            if (list_runs(group, world, draft))
                members = keep(draft);
            ht_mpi.group_free(&world);
        }
        ht_mpi.group_free(&group);
    }
    free(draft);
    return members;
}

const struct ht_mpi_members *ht_mpi_members_from(int first, int length)
{
    struct ht_mpi_members *draft = malloc(bytes_for(1));
    if (!draft)
        return NULL;
    *draft = (struct ht_mpi_members){.size = length, .run_count = 1};
    draft->runs[0] = (struct ht_mpi_run){first, 1, length};

    const struct ht_mpi_members *members = keep(draft);
    free(draft);
    return members;
}

int ht_mpi_world_rank(const struct ht_mpi_members *members, int rank)
{
    for (int i = 0; rank >= 0 && i < members->run_count; i++) {
        const struct ht_mpi_run *run = &members->runs[i];
        if (rank < run->length)
            return run->first + rank * run->step;
        rank -= run->length;
    }
    return -1;
}

int ht_mpi_member_rank(const struct ht_mpi_members *members, int world_rank)
{
    for (int i = 0, before = 0; i < members->run_count; before += members->runs[i++].length) {
        const struct ht_mpi_run *run = &members->runs[i];
        int steps = run->step ? (world_rank - run->first) / run->step : 0;
        if (steps >= 0 && steps < run->length && run->first + steps * run->step == world_rank)
            return before + steps;
    }
    return -1;
}

void ht_mpi_json_members(struct ht_text *json, const char *key, const struct ht_mpi_members *members)
{
    /* The text needs no escaping, so it goes straight between the quotes of an empty string. */
    ht_json_string(json, key, "");
    if (json->overflow)
        return;
    ht_json_rewind(json, json->length - 1);
    for (int i = 0; i < members->run_count; i++) {
        const struct ht_mpi_run *run = &members->runs[i];
        ht_text_format(json, "%s%d", i ? "," : "", run->first);
        if (run->length > 1)
            ht_text_format(json, "-%d", run->first + (run->length - 1) * run->step);
        if (abs(run->step) > 1)
            ht_text_format(json, ":%d", abs(run->step));
    }
    ht_text_add(json, "\"");
}
