#include "tools/hangtrap/rules/worlds.h"

#include "tools/hangtrap/model/worlds.h"
#include "tools/hangtrap/rules/evidence.h"

#include <string.h>

static bool has_id(const struct ht_finding *finding, const char *id)
{
    return strcmp(finding->rule->id, id) == 0;
}

static const struct ht_finding *first_finding(const struct ht_world_diagnosis *of)
{
    return of->diagnosis.findings.count ? of->diagnosis.findings.items[0] : NULL;
}

static bool is_loss(const struct ht_episode *episode)
{
    return episode->kind == HT_EPISODE_FAULT || episode->kind == HT_EPISODE_DEATH;
}

/* A plain stall in one world is what a wait for another looks like, so any cause that is named comes first.
 */
static int weight_of(const struct ht_world_diagnosis *of)
{
    const struct ht_finding *finding = first_finding(of);

    if (!finding)
        return 0;
    int named = has_id(finding, "stall") || !finding->ranks.count ? 0 : 1 + (int)finding->confidence;
    if (ht_is_recovered(finding))
        return 1 + named;
    return is_loss(finding->episode) ? 20 : 10 + named;
}

static int weightiest_first(const void *a, const void *b)
{
    const struct ht_world_diagnosis *first = a, *second = b;
    const struct ht_episode *one = first->diagnosis.episodes.last, *other = second->diagnosis.episodes.last;

    if (weight_of(first) != weight_of(second))
        return weight_of(second) - weight_of(first);
    if (is_loss(one) && is_loss(other) && one->kind != other->kind)
        return one->kind == HT_EPISODE_FAULT ? -1 : 1;
    if (is_loss(one) && is_loss(other) && one->cause->wall != other->cause->wall)
        return HT_COMPARE(one->cause->wall, other->cause->wall);
    return HT_COMPARE(first->world->world, second->world->world);
}

/* A launcher ends all worlds when one fails, which explains their dead and missing ranks. */
static void drop_consequences(struct ht_findings *findings, const struct ht_finding *cause)
{
    size_t kept = 0;

    for (size_t i = 0; i < findings->count; i++) {
        struct ht_finding *finding = findings->items[i];
        bool gone = has_id(finding, "missing-ranks") || has_id(finding, "dead-rank");
        if (!gone || ht_is_recovered(cause) || (finding->ranks.count && !is_loss(cause->episode)))
            findings->items[kept++] = finding;
    }
    findings->count = kept;
}

static void admit_guess(struct ht_diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        if (diagnosis->findings.items[i]->confidence == HT_CERTAIN &&
            !has_id(diagnosis->findings.items[i], "stall"))
            diagnosis->findings.items[i]->confidence = HT_LIKELY;
    if (diagnosis->findings.count)
        HT_PUSH(diagnosis->notes, "It began together with another world of its size, and the launcher names "
                                  "neither, so their ranks on different hosts may be swapped.");
}

/* Every world answers a stall's round, so one that did not stall can still be shown at that moment. */
static void look_at_round(struct ht_world_diagnosis *of, const struct ht_episode *stall)
{
    for (size_t i = 0; i < stall->snapshots.count; i++) {
        const char *round = stall->snapshots.items[i]->round;
        if (!*round)
            continue;
        struct ht_episode *episode = ht_round_episode(of->world, round);
        if (episode->cause) {
            episode->recovered = stall->recovered;
            of->diagnosis.leading = HT_NEW(struct ht_case, 1);
            *of->diagnosis.leading = (struct ht_case){.job = of->world, .episode = episode};
        }
        return;
    }
}

/* The shim does not know the members of a communicator that spans worlds. Returns a rank that waits in MPI
 * for it is not known whom, or NULL. */
static const struct ht_vertex *blind_waiter(struct ht_case *c, int *rank)
{
    const struct ht_graph *graph = ht_graph_of(c);

    for (*rank = 0; *rank < c->job->size; ++*rank) {
        const struct ht_vertex *vertex = &graph->vertices.items[*rank];
        if (vertex->kind == HT_RANK_WAITING && vertex->partial && c->episode->ranks[*rank].stall)
            return vertex;
    }
    return NULL;
}

static void find_straggler(struct ht_world_diagnosis *of, const struct ht_world_diagnosis *stalled)
{
    static const struct ht_rule rule = {.id = "straggler", .tier = HT_TIER_WHO};
    struct ht_case *c = of->diagnosis.leading;
    struct ht_ranks outside = {0};
    int waiter;
    const struct ht_vertex *wait = blind_waiter(stalled->diagnosis.leading, &waiter);

    if (!wait)
        return;
    const struct ht_graph *graph = ht_graph_of(c);
    for (int rank = 0; rank < c->job->size; rank++)
        if (graph->vertices.items[rank].kind == HT_RANK_OUTSIDE && !c->episode->ranks[rank].stall)
            ht_ranks_add(&outside, rank);
    if (!outside.count)
        return;

    const struct ht_value *thread = graph->vertices.items[outside.items[0]].thread;
    c->rule = &rule;
    struct ht_finding *finding =
        ht_find(c, HT_POSSIBLE, "%s %s outside MPI while %s waited", ht_ranks_on_hosts(c->job, &outside),
                ht_agree(&outside, "was", "were"), ht_world_text(stalled->world));
    finding->ranks = outside;
    ht_evidence(finding,
                "Rank %d of world %d waited in %s at %s. A wait for another world does not say for whom.",
                waiter, stalled->world->world, ht_string(ht_at(ht_get(wait->thread, "calls"), 0), "name"),
                ht_line_of(stalled->world, wait->thread));
    ht_evidence(finding, "Rank %d of world %d was here:", outside.items[0], of->world->world);
    ht_evidence_trace(finding, ht_trace_of(c->job, thread));
    ht_advise(finding, "see what keeps it at %s, or raise HANGTRAP_TIMEOUT if it is only slow.",
              ht_line_of(c->job, thread));

    struct ht_findings findings = {0};
    HT_PUSH(findings, finding);
    for (size_t i = 0; i < of->diagnosis.findings.count; i++)
        HT_PUSH(findings, of->diagnosis.findings.items[i]);
    of->diagnosis.findings = findings;
}

/* No world explains its own stall, so each may be what another waits for. The first has stalled. */
static void look_across(struct ht_world_diagnosis *all, size_t count)
{
    struct ht_world_diagnosis first = all[0];

    if (count > 1 && first_finding(&all[1]) && has_id(first_finding(&all[1]), "stall") &&
        ht_is_recovered(first_finding(&all[1])) == ht_is_recovered(first_finding(all)))
        find_straggler(&all[0], &all[1]);
    for (size_t i = 1; i < count; i++)
        if (all[i].diagnosis.leading->episode->recovered == first.diagnosis.leading->episode->recovered)
            find_straggler(&all[i], &first);
}

struct ht_world_diagnosis *ht_diagnose_worlds(const struct ht_job *job)
{
    size_t count = job->worlds.count;
    struct ht_world_diagnosis *all = HT_NEW(struct ht_world_diagnosis, count);

    for (size_t i = 0; i < count; i++) {
        all[i] = (struct ht_world_diagnosis){job->worlds.items[i], ht_diagnose(job->worlds.items[i])};
        if (all[i].world->guessed)
            admit_guess(&all[i].diagnosis);
    }
    ht_sort(all, count, sizeof *all, weightiest_first);

    const struct ht_finding *cause = first_finding(all);
    for (size_t i = 1; cause && i < count; i++) {
        drop_consequences(&all[i].diagnosis.findings, cause);
        const struct ht_finding *own = first_finding(&all[i]);
        if (cause->episode->kind != HT_EPISODE_STALL ||
            (own && (!ht_is_recovered(own) || ht_is_recovered(cause))))
            continue;
        look_at_round(&all[i], cause->episode);
    }
    if (cause && has_id(cause, "stall"))
        look_across(all, count);
    ht_sort(all, count, sizeof *all, weightiest_first);
    return all;
}
