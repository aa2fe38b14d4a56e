#include "tools/hangtrap/commands/prove.h"

#include "tools/hangtrap/base/clock.h"
#include "tools/hangtrap/commands/options.h"
#include "tools/hangtrap/commands/request.h"
#include "tools/hangtrap/model/heartbeats.h"
#include "tools/hangtrap/model/load.h"
#include "tools/hangtrap/model/stalls.h"
#include "tools/hangtrap/symbols/symbols.h"
#include "tools/hangtrap/waits/graph.h"
#include "tools/hangtrap/waits/proof.h"

#include <string.h>
#include <unistd.h>

#define PAUSE_US 250000
#define ANSWER_SECONDS 10.0 /* for ranks to answer a round */
#define TELLINGS 3 /* another request may replace ours before the blocked ranks' hosts have read it */

static const struct ht_job *read_job(const char *directory, const struct ht_job *old)
{
    struct ht_job_files files;

    if (old)
        ht_symbols_close(old);
    ht_pool_release();
    return ht_locate_job(directory, &files) ? ht_load_job(&files, NULL) : NULL;
}

/* Stands in for the proof where some rank's wait is too long for its heartbeat. */
static bool are_all_blocked(const struct ht_episode *heartbeats, int size)
{
    bool cut = false;

    for (const struct ht_view *view = heartbeats->ranks; view < heartbeats->ranks + size; view++) {
        if (!view->process || !(view->snapshot || view->process->exit || view->process->death))
            return false;
        cut |= view->snapshot && !view->snapshot->threads.count;
    }
    return cut;
}

static bool has_open_stall(const struct ht_job *job, const struct ht_ranks *ranks)
{
    struct ht_events stalls = ht_sort_stalls(job).open.stalls;

    for (size_t i = 0; i < stalls.count; i++)
        if (ht_ranks_has(ranks, stalls.items[i]->process->rank))
            return true;
    return false;
}

static bool is_suspect(const struct ht_job *world)
{
    const struct ht_episode *heartbeats = ht_heartbeat_episode(world);

    return are_all_blocked(heartbeats, world->size) ||
           ht_prove_deadlock(ht_build_graph(world, heartbeats), HT_BY_HEARTBEATS).blocked.count;
}

/* Says whether all ranks that are blocked have answered a round. */
static bool has_answered(const struct ht_job *world, const char *round)
{
    const struct ht_episode *episode = ht_round_episode(world, round);

    for (int rank = 0; rank < world->size; rank++) {
        const struct ht_proc *process = world->ranks[rank];
        if (process && ht_get(process->state, "wait") && !process->exit && !process->death &&
            !episode->ranks[rank].snapshot)
            return false;
    }
    return true;
}

/* What has to outlast the pool. */
struct attempt {
    const char *directory;
    size_t world;
    const struct ht_job *job;
    char round[HT_ROUND_MAX];
};

static const struct ht_job *world_of(const struct attempt *attempt)
{
    return attempt->job && attempt->world < attempt->job->worlds.count
               ? attempt->job->worlds.items[attempt->world]
               : NULL;
}

static const struct ht_job *look_again(struct attempt *attempt)
{
    usleep(PAUSE_US);
    attempt->job = read_job(attempt->directory, attempt->job);
    return world_of(attempt);
}

static struct ht_ranks blocked_in(const struct attempt *attempt)
{
    const struct ht_job *world = world_of(attempt);
    if (!world)
        return (struct ht_ranks){0};
    return ht_prove_deadlock(ht_build_graph(world, ht_round_episode(world, attempt->round)), HT_BY_SNAPSHOTS)
        .blocked;
}

/* The last reading comes a pause after the last answer, since the rest of a rank's threads may be on its way.
 */
static bool take_stacks(struct attempt *attempt)
{
    double deadline = ht_clock() + ANSWER_SECONDS;
    const struct ht_job *world = world_of(attempt);

    ht_name_round(attempt->round);
    for (bool complete = false; world && !complete; world = look_again(attempt)) {
        complete = has_answered(world, attempt->round);
        if (!complete &&
            (ht_clock() >= deadline || !ht_post_request(attempt->directory, "proof", attempt->round)))
            return false;
    }
    return world != NULL;
}

/* Says whether the blocked ranks have logged their stall, and all have answered its round. */
static bool has_heard(const struct attempt *attempt)
{
    struct ht_ranks blocked = blocked_in(attempt);
    const struct ht_job *world = world_of(attempt);
    const struct ht_episode *last = ht_find_episodes(world).last;

    for (int rank = 0; rank < world->size; rank++) {
        const struct ht_view *view = &last->ranks[rank];
        if (view->process && ht_get(view->process->state, "wait") &&
            !(view->snapshot && strcmp(view->snapshot->event->type, "snapshot") == 0))
            return false;
    }
    return has_open_stall(world, &blocked);
}

static void tell_job(struct attempt *attempt)
{
    char round[HT_ROUND_MAX];

    for (int telling = 0; telling < TELLINGS; telling++) {
        ht_name_round(round);
        ht_post_request(attempt->directory, "proved", round);
        for (double deadline = ht_clock() + ANSWER_SECONDS / 2; ht_clock() < deadline;)
            if (!look_again(attempt) || has_heard(attempt))
                return;
    }
}

static bool is_about_to_end(const struct ht_job *job)
{
    const char *action = ht_host_setting(job->hosts.items[0], "HANGTRAP_ACTION");
    return strcmp(action, "abort") == 0 || strcmp(action, "core") == 0;
}

enum ht_outcome ht_try_proof(const char *directory)
{
    struct attempt attempt = {.directory = directory, .job = read_job(directory, NULL)};

    while (world_of(&attempt) && !is_suspect(world_of(&attempt)))
        attempt.world++;
    if (!world_of(&attempt))
        return HT_NO_SUSPICION;
    if (!take_stacks(&attempt))
        return HT_IN_DOUBT;

    struct ht_ranks blocked = blocked_in(&attempt);
    if (!blocked.count)
        return HT_IN_DOUBT;
    if (has_open_stall(world_of(&attempt), &blocked))
        return HT_SETTLED;
    tell_job(&attempt);
    if (attempt.job && !is_about_to_end(attempt.job)) {
        putchar('\n');
        ht_print_report(attempt.job, &(struct ht_options){.output = ht_outputs}, NULL);
    }
    return HT_SETTLED;
}
