/* Makes certain the findings that a proof of deadlock bears out, and says what proves them. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/proof.h"

#include <string.h>

static const struct {
    const char *id, *proof;
} provable[] = {
    {"deadlock", "what each waits for can come only from another of them, whose counts show it not begun"},
    {"early-finalize", "only a rank that has left could end the wait"},
    {"collective-mismatch", "the members made different calls, and all are now blocked or have left"},
    {"dead-rank", "only a rank that has died could end the wait"},
};

static const char *proof_for(const struct ht_finding *finding)
{
    for (size_t i = 0; i < HT_COUNT(provable); i++)
        if (strcmp(finding->rule->id, provable[i].id) == 0)
            return provable[i].proof;
    return NULL;
}

static bool covers(const struct ht_proof *proof, const struct ht_finding *finding)
{
    for (size_t i = 0; i < finding->ranks.count; i++)
        if (!ht_ranks_has(&proof->blocked, finding->ranks.items[i]) &&
            !ht_ranks_has(&proof->left, finding->ranks.items[i]))
            return false;
    return proof->blocked.count > 0;
}

void ht_note_proof(struct ht_case *c)
{
    struct ht_finding *finding = NULL;

    for (size_t i = 0; !finding && i < c->findings.count; i++)
        if (proof_for(c->findings.items[i]))
            finding = c->findings.items[i];
    if (!finding || (!c->episode->stalls.count && c->episode->kind != HT_EPISODE_DUMP))
        return;

    struct ht_proof proof = ht_prove_deadlock(ht_graph_of(c), HT_BY_SNAPSHOTS);
    if (!covers(&proof, finding))
        return;
    /* Proof: ht_prove_deadlock's. It does not tell which of several dead ranks went first. */
    if (strcmp(finding->rule->id, "dead-rank") != 0)
        finding->confidence = HT_CERTAIN;
    ht_evidence(finding, "Proof: %s; no other thread can act; and a second look found %s in the same call%s.",
                proof_for(finding), ht_ranks_text(&proof.blocked), ht_agree(&proof.blocked, "", "s"));
}
