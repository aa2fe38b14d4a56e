#include "tools/hangtrap/rules/diagnose.h"

#include <string.h>

static const struct row {
    void (*run)(struct ht_case *c);
    struct ht_rule rule;
} rows[] = {
#define HT_RULE(function, id, tier, flags) {function, {id, HT_TIER_##tier, flags}},
#include "tools/hangtrap/rules/rules.def"
#undef HT_RULE
};

/* The one place that says what outranks what. Ties keep the table's order. */
enum standing { WHY, FIRST_LOSS, WHY_OF_LATER_WAIT, WHO, EFFECT, SURVIVED, STANDINGS };

static enum standing standing_of(const struct ht_finding *finding)
{
    enum ht_episode_kind kind = finding->episode->kind;
    const char *loss = kind == HT_EPISODE_FAULT ? "fault" : kind == HT_EPISODE_DEATH ? "dead-rank" : NULL;

    if (finding->survived)
        return SURVIVED;
    if (finding->follows)
        return EFFECT;
    if (finding->precedes)
        return WHY;
    if (finding->rule->tier == HT_TIER_WHY)
        return loss && (finding->rule->flags & HT_OF_A_WAIT) ? WHY_OF_LATER_WAIT : WHY;
    return loss && strcmp(finding->rule->id, loss) == 0 ? FIRST_LOSS : WHO;
}

static bool has_who(const struct ht_case *c)
{
    for (size_t i = 0; i < c->findings.count; i++)
        if (c->findings.items[i]->rule->tier == HT_TIER_WHO && !c->findings.items[i]->survived)
            return true;
    return false;
}

static bool is_void(const struct ht_case *c, const struct ht_rule *rule)
{
    for (size_t i = 0; rule->tier == HT_TIER_WHO && i < c->findings.count; i++)
        if (c->findings.items[i]->rule->flags & HT_VOIDS_WAITS)
            return strcmp(rule->id, "fault") != 0;
    return false;
}

static struct ht_case *run_rules(const struct ht_job *job, const struct ht_episode *episode)
{
    struct ht_case *c = HT_NEW(struct ht_case, 1);
    *c = (struct ht_case){.job = job, .episode = episode};
    for (enum ht_tier tier = HT_TIER_WHY; tier <= HT_TIER_NOTE; tier++) {
        for (const struct row *row = rows; row < rows + HT_COUNT(rows); row++) {
            unsigned flags = row->rule.flags;
            if (row->rule.tier != tier || (episode->recovered && !(flags & HT_ALSO_RECOVERED)) ||
                ((flags & HT_FALLBACK) && has_who(c)) || is_void(c, &row->rule))
                continue;
            c->rule = &row->rule;
            row->run(c);
        }
    }
    return c;
}

static void add_note(struct ht_diagnosis *diagnosis, const char *note)
{
    for (size_t i = 0; i < diagnosis->notes.count; i++)
        if (strcmp(diagnosis->notes.items[i], note) == 0)
            return;
    HT_PUSH(diagnosis->notes, note);
}

static void add_case(struct ht_diagnosis *diagnosis, struct ht_case *c)
{
    if (!diagnosis->leading || (!diagnosis->findings.count && c->findings.count))
        diagnosis->leading = c;
    for (enum standing standing = WHY; standing < STANDINGS; standing++)
        for (size_t i = 0; i < c->findings.count; i++)
            if (standing_of(c->findings.items[i]) == standing)
                HT_PUSH(diagnosis->findings, c->findings.items[i]);
    for (size_t i = 0; i < c->notes.count; i++)
        add_note(diagnosis, c->notes.items[i]);
}

static void note_listeners(struct ht_diagnosis *diagnosis, const struct ht_job *job)
{
    const struct ht_events *listeners = &diagnosis->episodes.listeners;
    struct ht_ranks ranks = {0};

    for (size_t i = 0; i < listeners->count; i++)
        HT_PUSH(ranks, listeners->items[i]->process->rank);
    ht_ranks_settle(&ranks);
    if (ranks.count)
        add_note(diagnosis, ht_sprintf("On %s a thread waited past its timeout while its process worked on, "
                                       "as a listener does: %s, from %s.",
                                       ht_ranks_text(&ranks), ht_string(listeners->items[0]->record, "call"),
                                       ht_where(job, listeners->items[0]->record)));
}

static void note_stall_count(struct ht_diagnosis *diagnosis)
{
    const struct ht_episodes *episodes = &diagnosis->episodes;
    const struct ht_unlogged *unlogged = &episodes->unlogged;

    if (episodes->recovered_count > episodes->recovered.count)
        add_note(diagnosis,
                 ht_sprintf(
                     unlogged->process
                         ? "The job got over at least %zu stalls; these are the %zu longest of those logged."
                         : "The job got over %zu stalls; these are the longest %zu.",
                     episodes->recovered_count, episodes->recovered.count));
    if (unlogged->process && unlogged->count)
        add_note(diagnosis,
                 ht_sprintf("Later stalls were not logged, because there were too many: %s of rank %d. The "
                            "longest lasted %s; a higher HANGTRAP_TIMEOUT would catch it.",
                            ht_plural((size_t)unlogged->count, "stall"), unlogged->process->rank,
                            ht_duration(unlogged->longest)));
    else if (unlogged->process)
        add_note(diagnosis, ht_sprintf("Rank %d logged as many stalls as it may. Any later ones were not "
                                       "logged, and may have been longer.",
                                       unlogged->process->rank));
}

struct ht_diagnosis ht_diagnose(const struct ht_job *job)
{
    struct ht_diagnosis diagnosis = {.episodes = ht_find_episodes(job)};
    const struct ht_episodes *episodes = &diagnosis.episodes;

    add_case(&diagnosis, run_rules(job, episodes->last));
    for (size_t i = 0; i < episodes->recovered.count; i++)
        add_case(&diagnosis, run_rules(job, episodes->recovered.items[i]));
    note_stall_count(&diagnosis);
    note_listeners(&diagnosis, job);
    return diagnosis;
}

const char *ht_confidence_name(enum ht_confidence confidence)
{
    static const char *const names[] = {"possible", "likely", "certain"};
    return names[confidence];
}

bool ht_is_recovered(const struct ht_finding *finding)
{
    return finding->survived || finding->episode->recovered;
}
