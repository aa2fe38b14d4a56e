/* collective-mismatch: ranks that made different calls as the same collective of one group. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/rules/history.h"
#include "tools/hangtrap/rules/mpi_error.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/translators.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_GROUPS 3
#define SHOWN_CAMPS 4

/* The ranks that made one call, with one root. */
struct camp {
    const char *name; /* interned, and without the API's prefix */
    int root;
    int64_t bytes; /* or -1 */
    struct ht_ranks ranks;
};

/* The ranks that logged one history for a group. Most share theirs, so each is parsed once. */
struct history {
    uint64_t group;
    const char *text;
    struct ht_ranks ranks;
};

struct collective {
    uint64_t group;
    uint32_t number;
    HT_LIST(struct camp *) camps;
};

struct census {
    const struct ht_translator *api;
    HT_LIST(struct history *) histories;
    HT_LIST(struct collective *) collectives;
    struct ht_map histories_by_text, collectives_by_number, camps;
};

static void gather_histories(struct census *census, const struct ht_case *c)
{
    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_snapshot *snapshot = c->episode->ranks[rank].snapshot;
        const struct ht_value *all =
            snapshot ? ht_get(snapshot->event->record, census->api->collectives_key) : NULL;

        for (size_t i = 0; i < ht_length(all); i++) {
            uint64_t group = strtoull(ht_key_at(all, i), NULL, 16);
            const char *text = ht_string(ht_at(all, i), NULL);
            void **place = ht_map_at(&census->histories_by_text, group, (uintptr_t)text);
            if (!*place) {
                struct history *history = *place = HT_NEW(struct history, 1);
                *history = (struct history){group, text, {0}};
                HT_PUSH(census->histories, history);
            }
            ht_ranks_add(&((struct history *)*place)->ranks, rank);
        }
    }
}

static struct camp *camp_for(struct census *census, uint64_t group, uint32_t number, const char *word,
                             size_t length)
{
    void **place = ht_map_at(&census->collectives_by_number, group, number);
    if (!*place) {
        struct collective *fresh = *place = HT_NEW(struct collective, 1);
        *fresh = (struct collective){.group = group, .number = number};
        HT_PUSH(census->collectives, fresh);
    }

    struct collective *collective = *place;
    place = ht_map_at(&census->camps, (uintptr_t)collective, (uintptr_t)ht_intern(word, length));
    if (!*place) {
        struct camp *camp = *place = HT_NEW(struct camp, 1);
        size_t name_length = strcspn(word, ":/ ");
        const char *bytes = memchr(word, '/', length);
        camp->bytes = bytes ? strtoll(bytes + 1, NULL, 10) : -1;
        camp->name = ht_intern(word, name_length);
        camp->root = word[name_length] == ':' ? (int)strtol(word + name_length + 1, NULL, 10) : HT_NOBODY;
        HT_PUSH(collective->camps, camp);
    }
    return *place;
}

static void count_history(struct census *census, const struct history *history)
{
    char *at;
    uint32_t number = (uint32_t)strtoul(history->text, &at, 10);

    for (; *at == ' '; number--) {
        size_t length = strcspn(++at, " ");
        struct camp *camp = camp_for(census, history->group, number, at, length);
        for (size_t i = 0; i < history->ranks.count; i++)
            HT_PUSH(camp->ranks, history->ranks.items[i]);
        at += length;
    }
}

static void count_queued(struct census *census, const struct ht_graph *graph)
{
    for (int rank = 0; rank < graph->job->size; rank++) {
        const struct ht_operations *queued = &graph->vertices.items[rank].queued;
        for (const struct ht_operation *each = queued->items; each < queued->items + queued->count; each++) {
            char word[128];
            if (each->api != census->api || each->kind != HT_OP_COLLECTIVE || each->number == 0 ||
                !ht_starts_with(each->name, each->api->prefix))
                continue;
            HT_FORMAT(word, "%s:%d/%ld", each->name + strlen(each->api->prefix), each->peer,
                      (long)each->bytes);
            struct camp *camp = camp_for(census, each->group, each->number, word, strlen(word));
            HT_PUSH(camp->ranks, rank);
        }
    }
}

/* On an intercommunicator, the root's own group does not name the root. That is no difference. */
static void drop_rootless(struct collective *collective)
{
    struct ht_map rooted = {0};
    size_t kept = 0;

    for (size_t i = 0; i < collective->camps.count; i++)
        if (collective->camps.items[i]->root != HT_NOBODY)
            *ht_map_at(&rooted, (uintptr_t)collective->camps.items[i]->name, 0) = collective;
    for (size_t i = 0; i < collective->camps.count; i++) {
        struct camp *camp = collective->camps.items[i];
        if (camp->root != HT_NOBODY || !ht_map_get(&rooted, (uintptr_t)camp->name, 0))
            collective->camps.items[kept++] = camp;
    }
    collective->camps.count = kept;
}

static int largest_first(const void *a, const void *b)
{
    const struct camp *first = *(struct camp *const *)a;
    const struct camp *second = *(struct camp *const *)b;
    int order = HT_COMPARE(second->ranks.count, first->ranks.count);
    return order ? order : HT_COMPARE(first->ranks.items[0], second->ranks.items[0]);
}

static const char *camp_text(const struct ht_translator *api, const struct camp *camp)
{
    return ht_sprintf("%s%s%s%s", api->prefix, camp->name,
                      camp->bytes < 0 ? "" : ht_sprintf(" of %s", ht_bytes((uint64_t)camp->bytes)),
                      camp->root == HT_NOBODY ? "" : ht_sprintf(" with root %d", camp->root));
}

/* Returns " at solver.c:204" if a snapshot still holds that collective's call, else "". */
static const char *place_text(struct ht_case *c, const struct collective *collective, int rank)
{
    const struct ht_value *thread = ht_graph_of(c)->vertices.items[rank].thread;
    const struct ht_operations *queued = &ht_graph_of(c)->vertices.items[rank].queued;

    for (const struct ht_operation *each = queued->items; each < queued->items + queued->count; each++) {
        if (each->kind == HT_OP_COLLECTIVE && each->group == collective->group &&
            each->number == collective->number)
            return ht_sprintf("%s%s", ht_queued_at(c->job, each),
                              ht_call_of(thread)
                                  ? ht_sprintf("; rank %d waits at %s", rank, ht_line_of(c->job, thread))
                                  : "");
    }

    const struct ht_value *record = ht_collective_record(c, rank, collective->group, collective->number);
    const struct ht_frame *at = record ? ht_place_of(c->job, record) : NULL;
    return at && at->user ? ht_sprintf(" at %s", ht_frame_line(at)) : "";
}

/* An MPI may let calls that do not fit complete. Says whether the ranks that then left wrongly get the blame.
 */
static bool was_let_through(const struct collective *collective, const struct ht_ranks *left,
                            const struct ht_ranks *odd)
{
    bool took_part = false, odd_one_stayed = false;

    for (size_t i = 0; i < collective->camps.count; i++)
        took_part |= ht_ranks_has(&collective->camps.items[i]->ranks, left->items[0]);
    for (size_t i = 0; i < odd->count; i++)
        odd_one_stayed |= !ht_ranks_has(left, odd->items[i]);
    return took_part && odd_one_stayed;
}

static void report(struct ht_case *c, const struct ht_translator *api, struct collective *collective)
{
    for (size_t i = 0; i < collective->camps.count; i++)
        ht_ranks_settle(&collective->camps.items[i]->ranks);
    HT_SORT(collective->camps, largest_first);

    struct camp **camps = collective->camps.items;
    bool tie = camps[0]->ranks.count == camps[1]->ranks.count;
    size_t size = (size_t)ht_int(ht_definition(c->job, "comm", collective->group), "size", 0);
    const char *which =
        ht_sprintf("collective #%u%s", collective->number, api->on_group(c->job, collective->group));
    struct ht_ranks odd = {0};

    for (size_t i = tie ? 0 : 1; i < collective->camps.count; i++)
        for (size_t k = 0; k < camps[i]->ranks.count; k++)
            HT_PUSH(odd, camps[i]->ranks.items[k]);
    ht_ranks_settle(&odd);

    /* Proof: the ranks' own records differ for one number. Who is wrong is a vote, which only a majority of
     * all the members settles. */
    bool sure = !tie && 2 * camps[0]->ranks.count > (size ? size : (size_t)c->job->size);
    const char *who = ht_ranks_on_hosts(c->job, &odd);
    struct ht_finding *finding =
        tie ? ht_find(c, HT_LIKELY, "%s disagree on %s, with no majority", who, which)
            : ht_find(c, sure ? HT_CERTAIN : HT_LIKELY, "%s called %s where the others called %s", who,
                      collective->camps.count == 2 ? camp_text(api, camps[1]) : "something else",
                      camp_text(api, camps[0]));
    finding->ranks = odd;
    finding->precedes = api->add_queued; /* NCCL may hang, return an error or crash */
    struct ht_finding *error = ht_found(c, "mpi-error");
    if (error && ht_is_effect_of_mismatch(error, collective->group, collective->number))
        error->follows = finding->precedes = true;
    struct ht_finding *early = ht_found(c, "early-finalize");
    if (early && was_let_through(collective, &early->ranks, &odd))
        early->follows = true;
    ht_evidence(finding, "As %s:", which);
    for (size_t i = 0; i < collective->camps.count && i < SHOWN_CAMPS; i++)
        ht_evidence(finding, "    %s called %s%s", ht_ranks_text(&camps[i]->ranks), camp_text(api, camps[i]),
                    place_text(c, collective, camps[i]->ranks.items[0]));
    if (collective->camps.count > SHOWN_CAMPS)
        ht_evidence(finding, "    and there are %zu more variants", collective->camps.count - SHOWN_CAMPS);
    ht_advise(finding,
              camps[0]->name == camps[1]->name
                  ? camps[0]->root == camps[1]->root ? "pass the same count and datatype on every rank."
                                                     : "pass the same root on every rank."
                  : "look for a collective that only some ranks call, or that they call in another order.");
}

static int by_group_and_number(const void *a, const void *b)
{
    const struct collective *first = *(struct collective *const *)a;
    const struct collective *second = *(struct collective *const *)b;
    return first->group != second->group ? HT_COMPARE(first->group, second->group)
                                         : HT_COMPARE((int32_t)(first->number - second->number), 0);
}

static void compare_histories(struct ht_case *c, const struct ht_translator *api)
{
    struct census census = {.api = api};
    uint64_t reported_group = 0;
    int reported = 0;

    if (api->add_queued)
        count_queued(&census, ht_graph_of(c));
    else
        gather_histories(&census, c);
    for (size_t i = 0; i < census.histories.count; i++)
        count_history(&census, census.histories.items[i]);
    HT_SORT(census.collectives, by_group_and_number);

    /* After the first difference on a group, the rest follow from it. */
    for (size_t i = 0; i < census.collectives.count && reported < SHOWN_GROUPS; i++) {
        struct collective *collective = census.collectives.items[i];
        if (collective->camps.count > 1)
            drop_rootless(collective);
        if (collective->camps.count > 1 && collective->group != reported_group) {
            report(c, api, collective);
            reported_group = collective->group;
            reported++;
        }
    }
}

void ht_rule_collective_mismatch(struct ht_case *c)
{
    for (const struct ht_translator *const *api = ht_translators; *api; api++)
        compare_histories(c, *api);
}
