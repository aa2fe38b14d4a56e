/* hangtrap dump: asks a running job for its stacks through the request file, and reports them. */
#include "tools/hangtrap/base/clock.h"
#include "tools/hangtrap/commands/command.h"
#include "tools/hangtrap/commands/options.h"
#include "tools/hangtrap/commands/request.h"
#include "tools/hangtrap/model/load.h"
#include "tools/hangtrap/symbols/last_seen.h"
#include "tools/hangtrap/symbols/symbols.h"

#include <limits.h>
#include <unistd.h>

#define PAUSE_US 250000

/* Nothing here points into the pool, which is released between readings of the log. */
struct dump {
    char directory[PATH_MAX], round[HT_ROUND_MAX];
    struct ht_options options;
};

struct answers {
    struct ht_strings awaited; /* the ranks of each world that has some */
    size_t answered;
};

static bool is_in_round(const struct ht_events *events, const char *round)
{
    for (size_t i = 0; i < events->count; i++)
        if (ht_is(events->items[i]->record, "round", round))
            return true;
    return false;
}

/* A neighbour answers for a process that is stopped or silent. */
static void count_in_world(struct answers *answers, const struct ht_job *job, const char *round)
{
    const struct ht_episode *episode = ht_round_episode(job, round);
    struct ht_ranks awaited = {0};

    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_proc *process = job->ranks[rank];
        if (episode->ranks[rank].snapshot)
            answers->answered++;
        else if (ht_last_seen(job, process).live && !ht_flag(process->host->state, "final") &&
                 !is_in_round(&process->sightings, round))
            ht_ranks_add(&awaited, rank);
    }
    if (awaited.count)
        HT_PUSH(answers->awaited, ht_sprintf("%s%s", ht_ranks_on_hosts(job, &awaited),
                                             job->whole ? ht_sprintf(" in world %d", job->world) : ""));
}

static struct answers count_answers(const struct ht_job *job, const char *round)
{
    struct answers answers = {0};

    for (size_t w = 0; w < job->worlds.count; w++)
        count_in_world(&answers, job->worlds.items[w], round);
    return answers;
}

static const struct ht_job *read_again(const struct dump *dump, const struct ht_job *old)
{
    struct ht_job_files files;
    ht_symbols_close(old);
    ht_pool_release();
    return ht_locate_job(dump->directory, &files) ? ht_load_job(&files, dump->options.sysroot) : NULL;
}

/* The last reading comes a pause after the last answer, since the rest of a long answer may be on its way. */
static const struct ht_job *await_answers(const struct dump *dump, const struct ht_job *job)
{
    double deadline = ht_clock() + dump->options.wait;
    for (bool complete = false; job && !complete;) {
        complete = !count_answers(job, dump->round).awaited.count || ht_clock() >= deadline;
        if (!complete && !ht_post_request(dump->directory, "dump", dump->round))
            return NULL;
        usleep(PAUSE_US);
        job = read_again(dump, job);
    }
    return job;
}

int ht_dump_main(int argc, char **argv)
{
    struct dump dump;
    struct ht_job_files files;

    if (!ht_read_options(argc, argv, "afsw", &dump.options) || !ht_locate_job(dump.options.path, &files))
        return HT_EXIT_ERROR;
    HT_FORMAT(dump.directory, "%s", files.directory);
    ht_name_round(dump.round);

    const struct ht_job *job = ht_load_job(&files, dump.options.sysroot);
    if (job && !count_answers(job, dump.round).awaited.count)
        return ht_error("job %s has ended; 'hangtrap report' reads what it left", job->name);
    job = await_answers(&dump, job);
    if (!job)
        return HT_EXIT_ERROR;

    struct answers answers = count_answers(job, dump.round);
    if (!answers.answered && !answers.awaited.count)
        return ht_error("job %s ended before it answered; 'hangtrap report' reads what it left", job->name);
    if (!answers.answered)
        return ht_error("job %s did not answer within %s: it was killed, is suspended, or cannot reach %s",
                        job->name, ht_duration(dump.options.wait), dump.directory);
    if (answers.awaited.count)
        ht_error("%s did not answer within %s", ht_join(&answers.awaited, 3), ht_duration(dump.options.wait));
    return ht_print_report(job, &dump.options, dump.round);
}
