#include "tools/hangtrap/render/report.h"

#include "tools/hangtrap/model/worlds.h"
#include "tools/hangtrap/rules/unexplained.h"
#include "tools/hangtrap/rules/worlds.h"
#include "tools/hangtrap/symbols/last_seen.h"
#include "tools/hangtrap/waits/ranks.h"

#include <string.h>

#define SKIPS_LISTED 8

const char *ht_job_text(const struct ht_job *job)
{
    job = job->whole ? job->whole : job;
    return ht_sprintf("job %s: %s%s on %s", job->name, ht_plural((size_t)job->size, "rank"),
                      job->worlds.count > 1 ? ht_sprintf(" in %zu worlds", job->worlds.count) : "",
                      ht_plural(job->hosts.count, "node"));
}

static bool has_live_rank(const struct ht_job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        if (ht_last_seen(job, job->ranks[rank]).live && !ht_has_vanished(job, job->ranks[rank]))
            return true;
    return false;
}

static bool has_vanished_rank(const struct ht_job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        if (job->ranks[rank] && ht_has_vanished(job, job->ranks[rank]))
            return true;
    return false;
}

static const char *what_ended(const struct ht_job *job, const struct ht_episode *last)
{
    const struct ht_events *actions = ht_events_of(job, "action");
    const struct ht_events *signals = ht_events_of(job, "signal");
    const struct ht_event *signal = NULL;

    for (size_t i = 0; i < signals->count && !signal; i++)
        if (!signals->items[i]->process->forked) /* a rank may end its own workers */
            signal = signals->items[i];

    if (actions->count && last->stalls.count)
        return ht_is(actions->items[0]->record, "action", "stop") ? "stopped by hangtrap"
                                                                  : "aborted by hangtrap";
    if (last->kind == HT_EPISODE_FAULT || last->kind == HT_EPISODE_DEATH)
        return NULL;
    if (signal)
        return ht_sprintf("%s %s", has_live_rank(job) || !last->failed ? "got" : "ended by",
                          ht_string(signal->record, "signal"));
    if (last->kind == HT_EPISODE_STALL)
        return NULL;
    if (has_live_rank(job))
        return "running at its last heartbeat";
    return last->failed             ? "ended with an error"
           : has_vanished_rank(job) ? "gone without an exit record"
                                    : "ended";
}

static size_t count_unlogged(const struct ht_job *job)
{
    size_t count = 0;
    for (int rank = 0; rank < job->size; rank++)
        count += !job->ranks[rank] || ht_lacks_events(job->ranks[rank]->host);
    return count;
}

static const char *headline_of(const struct ht_job *job, const struct ht_episodes *episodes)
{
    const struct ht_episode *last = episodes->last;
    const char *ended = what_ended(job, last);
    struct ht_writer writer;
    FILE *out = ht_writer_open(&writer);

    fputs(ht_job_text(job), out);
    if (last->kind == HT_EPISODE_FAULT)
        fputs(strcmp(last->cause->type, "fault") == 0 ? ", crashed"
              : ht_flag(last->cause->record, "fatal") ? ", ended by an MPI error"
                                                      : ", aborted itself",
              out);
    if (last->kind == HT_EPISODE_DEATH)
        fputs(", lost a rank", out);
    if (last->stalls.count)
        fprintf(out, ", stalled for %s", ht_duration(last->seconds));
    else if (episodes->recovered_count)
        fprintf(out, ", recovered from %s%s", episodes->unlogged.process ? "at least " : "",
                ht_plural(episodes->recovered_count, "stall"));
    if (ended)
        fprintf(out, ", %s", ended);
    if (count_unlogged(job))
        fprintf(out, "; no log of %s", ht_plural(count_unlogged(job), "rank"));
    return ht_writer_close(&writer);
}

static struct ht_report report_on(const struct ht_job *job, struct ht_diagnosis diagnosis, const char *round,
                                  bool all)
{
    struct ht_report report = {.job = job, .diagnosis = diagnosis, .all = all};
    const struct ht_findings *findings = &report.diagnosis.findings;

    report.episode = round ? ht_round_episode(job, round) : report.diagnosis.leading->episode;
    report.headline = headline_of(job, &report.diagnosis.episodes);
    if (findings->count && !(round && ht_is_recovered(findings->items[0])))
        report.culprits = findings->items[0]->ranks;
    if (!findings->count)
        report.unexplained = ht_unexplained(job, report.diagnosis.episodes.last);
    report.ranks = ht_rank_tree(job, report.episode, &report.culprits);
    report.threads = ht_thread_tree(job, report.episode, all);
    if (report.episode->recovered && report.diagnosis.episodes.last->kind == HT_EPISODE_SIGNAL)
        report.at_signal = ht_rank_tree(job, report.diagnosis.episodes.last, NULL);
    return report;
}

static void take_findings(struct ht_report *report, const struct ht_report *world, bool recovered)
{
    for (size_t i = 0; i < world->diagnosis.findings.count; i++) {
        if (ht_is_recovered(world->diagnosis.findings.items[i]) != recovered)
            continue;
        struct ht_finding *finding = HT_NEW(struct ht_finding, 1);
        *finding = *world->diagnosis.findings.items[i];
        finding->summary = ht_sprintf("in %s, %s", ht_world_text(world->job), finding->summary);
        HT_PUSH(report->diagnosis.findings, finding);
    }
}

/* The headline is that of the world to which most happened. */
static int eventfulness(const struct ht_report *world)
{
    const struct ht_episodes *episodes = &world->diagnosis.episodes;
    enum ht_episode_kind kind = episodes->last->kind;

    return 8 * (kind == HT_EPISODE_FAULT || kind == HT_EPISODE_DEATH) +
           4 * (episodes->last->stalls.count > 0) + 2 * (episodes->recovered_count > 0) +
           episodes->last->failed;
}

struct ht_report ht_make_report(const struct ht_job *job, const char *round, bool all)
{
    if (job->worlds.count == 0 || job->worlds.items[0] == job)
        return report_on(job, ht_diagnose(job), round, all);

    const struct ht_world_diagnosis *each = ht_diagnose_worlds(job);
    struct ht_report report = {.job = job, .all = all};
    struct ht_report *worlds = HT_NEW(struct ht_report, job->worlds.count);
    const struct ht_report *eventful = worlds;

    for (size_t w = 0; w < job->worlds.count; w++) {
        const struct ht_strings *notes = &each[w].diagnosis.notes;
        worlds[w] = report_on(each[w].world, each[w].diagnosis, round, all);
        HT_PUSH(report.worlds, &worlds[w]);
        take_findings(&report, &worlds[w], false);
        for (size_t i = 0; i < notes->count; i++)
            HT_PUSH(report.diagnosis.notes,
                    ht_sprintf("World %d: %s", each[w].world->world, notes->items[i]));
        eventful = eventfulness(&worlds[w]) > eventfulness(eventful) ? &worlds[w] : eventful;
    }
    for (size_t w = 0; w < job->worlds.count; w++)
        take_findings(&report, &worlds[w], true);
    report.headline = eventful->headline;
    if (!report.diagnosis.findings.count && eventful->unexplained)
        report.unexplained = ht_sprintf("in %s, %s", ht_world_text(eventful->job), eventful->unexplained);
    return report;
}

const struct ht_report *ht_report_world(const struct ht_report *report, size_t index)
{
    if (!report->worlds.count)
        return index ? NULL : report;
    return index < report->worlds.count ? report->worlds.items[index] : NULL;
}

const char *ht_in_world(const struct ht_report *world, const char *heading)
{
    return heading && world->job->whole ? ht_sprintf("%s, in %s", heading, ht_world_text(world->job))
                                        : heading;
}

struct ht_strings ht_report_notes(const struct ht_report *report)
{
    const struct ht_strings *skipped = &report->job->skipped;
    struct ht_strings problems = ht_symbol_problems(report->job);
    struct ht_strings notes = {0};
    size_t listed = report->all || skipped->count <= SKIPS_LISTED ? skipped->count : SKIPS_LISTED;

    for (size_t i = 0; i < report->diagnosis.notes.count; i++)
        HT_PUSH(notes, report->diagnosis.notes.items[i]);
    for (size_t i = 0; i < problems.count; i++)
        HT_PUSH(notes, problems.items[i]);
    for (size_t i = 0; i < listed; i++)
        HT_PUSH(notes, ht_sprintf("Skipped %s.", skipped->items[i]));
    if (listed < skipped->count)
        HT_PUSH(notes, ht_sprintf("Skipped %zu more; --all lists them.", skipped->count - listed));
    return notes;
}

const char *ht_no_cause_text(const struct ht_report *report)
{
    return report->unexplained ? ht_sprintf("Cause not established: %s.", report->unexplained)
                               : "No findings.";
}

const char *ht_finding_title(const struct ht_report *report, size_t index)
{
    const struct ht_finding *finding = report->diagnosis.findings.items[index];
    const char *confidence = ht_confidence_name(finding->confidence);
    if (ht_is_recovered(finding))
        return ht_sprintf("Recovered (%s)", confidence);
    if (index == 0 && strcmp(finding->rule->id, "stall") == 0)
        return "Cause not established";
    return ht_sprintf("%s (%s)", index == 0 ? "Cause" : "Also", confidence);
}

const char *ht_tree_title(const struct ht_report *report)
{
    const struct ht_episode *episode = report->episode;
    if (!report->ranks.places.count || (episode->kind == HT_EPISODE_NONE && !episode->failed &&
                                        !has_live_rank(report->job) && !has_vanished_rank(report->job)))
        return NULL;
    if (episode->recovered)
        return "Where the ranks were during that stall";
    if (episode->kind == HT_EPISODE_DUMP && episode == report->diagnosis.episodes.last)
        return "Where the ranks were at the last dump";
    return "Where the ranks are";
}
