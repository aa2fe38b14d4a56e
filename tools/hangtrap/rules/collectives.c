/* collective-mismatch, where the calls have one name and root and yet do not belong together: their sizes
 * differ, they come from different places, or they are those of a file or window that some ranks skipped. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/rules/history.h"
#include "tools/hangtrap/waits/mpi.h"
#include "tools/hangtrap/waits/ranks.h"

#include <string.h>

#define SHOWN_SIZES 4
#define MOST_TRIED 16 /* collectives that ranks wait in */

/* The ranks that wait in one collective. */
struct meeting {
    const struct ht_vertex *vertex;
    const struct ht_operation *operation; /* of the first */
    struct ht_ranks ranks;
};

static const char *meeting_text(struct ht_case *c, const struct meeting *meeting)
{
    return ht_vertex_text(ht_graph_of(c), (int)(meeting->vertex - ht_graph_of(c)->vertices.items));
}

static const char *at_line(const struct ht_job *job, const struct ht_value *record)
{
    const struct ht_frame *frame = record ? ht_place_of(job, record) : NULL;
    return frame && frame->user ? ht_sprintf(" at %s", ht_frame_line(frame)) : "";
}

/* This finding tells why such a rank went on to MPI_Finalize too soon. */
static void drop_early_finalize(struct ht_case *c)
{
    const struct ht_finding *early = ht_found(c, "early-finalize");
    size_t kept = 0;

    for (size_t i = 0; i < c->findings.count; i++)
        if (c->findings.items[i] != early)
            c->findings.items[kept++] = c->findings.items[i];
    c->findings.count = kept;
}

/* The ranks that gave one size. */
struct size {
    int64_t bytes;
    struct ht_ranks ranks;
};

static int commonest_first(const void *a, const void *b)
{
    return ht_ranks_compare(&(*(struct size *const *)a)->ranks, &(*(struct size *const *)b)->ranks);
}

/* Sizes that differ often do no harm, so only a collective that some rank is stuck in is blamed. */
static bool find_sizes(struct ht_case *c, const struct meeting *meeting)
{
    const struct ht_operation *collective = meeting->operation;
    struct ht_members members = ht_members_of(c->job, collective->group);
    HT_LIST(struct size *) sizes = {0};
    struct ht_map by_bytes = {0};
    struct ht_ranks odd = {0};

    for (size_t i = 0; i < members.count; i++) {
        int64_t bytes = ht_collective_bytes(c, members.items[i], collective);
        void **place = bytes < 0 ? NULL : ht_map_at(&by_bytes, (uint64_t)bytes, 0);
        if (place && !*place)
            HT_PUSH(sizes, *place = HT_NEW(struct size, 1));
        if (place) {
            ((struct size *)*place)->bytes = bytes;
            HT_PUSH(((struct size *)*place)->ranks, members.items[i]);
        }
    }
    if (sizes.count < 2)
        return false;
    for (size_t i = 0; i < sizes.count; i++)
        ht_ranks_settle(&sizes.items[i]->ranks);
    HT_SORT(sizes, commonest_first);

    bool tie = sizes.items[0]->ranks.count == sizes.items[1]->ranks.count;
    for (size_t i = !tie; i < sizes.count; i++)
        for (size_t k = 0; k < sizes.items[i]->ranks.count; k++)
            HT_PUSH(odd, sizes.items[i]->ranks.items[k]);
    ht_ranks_settle(&odd);
    const char *who = ht_ranks_on_hosts(c->job, &odd);
    struct ht_finding *finding =
        tie || sizes.count > 2
            ? ht_find(c, HT_LIKELY, "%s disagree on the size of %s", who, meeting_text(c, meeting))
            : ht_find(c, HT_LIKELY, "%s passed %s to %s, where the others passed %s", who,
                      ht_bytes((uint64_t)sizes.items[1]->bytes), meeting_text(c, meeting),
                      ht_bytes((uint64_t)sizes.items[0]->bytes));
    finding->ranks = odd;
    ht_locate(finding, odd.items[0],
              ht_collective_record(c, odd.items[0], collective->group, collective->number));
    for (size_t i = 0; i < sizes.count && i < SHOWN_SIZES; i++)
        ht_evidence(finding, "%s passed %s%s.", ht_capital(ht_ranks_text(&sizes.items[i]->ranks)),
                    ht_plural((size_t)sizes.items[i]->bytes, "byte"),
                    at_line(c->job, ht_collective_record(c, sizes.items[i]->ranks.items[0], collective->group,
                                                         collective->number)));
    ht_evidence(finding, "%s %s still in it, in %s.", ht_capital(ht_ranks_text(&meeting->ranks)),
                ht_agree(&meeting->ranks, "is", "are"), ht_where(c->job, collective->thread));
    ht_advise(finding,
              "make count times datatype the same on every rank; if only one knows it, broadcast it first.");
    return true;
}

/* Returns how often a rank has returned to a site from a collective of a group. */
static int64_t visits(const struct ht_value *sites, uint64_t group, const char *at)
{
    for (size_t i = 0; i < ht_length(sites); i++)
        if (ht_string(ht_at(sites, i), "at") == at && ht_hex(ht_at(sites, i), "comm") == group)
            return ht_int(ht_at(sites, i), "count", 0);
    return 0;
}

/* Where a waiter's and an absent rank's collectives parted. */
struct parting {
    const struct ht_value *site; /* the waiter's record of it; NULL if they did not */
    int64_t more, fewer;
};

/* Ranks may rightly call from different sites. The sign of a slip is that the absent rank has already been
 * through the call that the other waits in, or has left that loop for calls which the other has yet to make.
 */
static struct parting find_parting(const struct ht_value *waiter, const struct ht_value *absent,
                                   const struct ht_operation *wait)
{
    const char *here = ht_string(wait->call, "at");
    int64_t more_here = visits(waiter, wait->group, here) + 1, fewer_here = visits(absent, wait->group, here);
    struct parting first = {0};
    bool went_on = false;

    for (size_t i = 0; i < ht_length(waiter); i++) {
        const struct ht_value *site = ht_at(waiter, i);
        struct parting each = {site, ht_int(site, "count", 0),
                               visits(absent, wait->group, ht_string(site, "at"))};
        if (ht_hex(site, "comm") != wait->group || ht_string(site, "at") == here || each.more <= each.fewer)
            continue;
        /* One that both have used tells more than one that may be a rank's own. */
        if (!first.site ||
            (!each.fewer != !first.fewer ? each.fewer > 0
                                         : ht_int(site, "last", 0) < ht_int(first.site, "last", 0)))
            first = each;
    }
    if (fewer_here >= more_here)
        return first;
    for (size_t i = 0; i < ht_length(absent); i++) {
        const struct ht_value *site = ht_at(absent, i);
        went_on |= ht_hex(site, "comm") == wait->group &&
                   ht_int(site, "count", 0) > visits(waiter, wait->group, ht_string(site, "at"));
    }
    return went_on && !first.site ? (struct parting){wait->call, more_here, fewer_here} : (struct parting){0};
}

static const char *times(int64_t count)
{
    return count == 1 ? "once" : count == 2 ? "twice" : ht_sprintf("%lld times", (long long)count);
}

static bool find_sites(struct ht_case *c, const struct meeting *meeting)
{
    const struct ht_graph *graph = ht_graph_of(c);
    const struct ht_value *sites = ht_history_of(c, meeting->ranks.items[0], "sites"), *seen = NULL;
    struct parting first = {0}, parting = {0};
    struct ht_ranks odd = {0};

    for (size_t i = 0; i < meeting->vertex->edges.count && sites && !meeting->operation->request; i++) {
        int rank = meeting->vertex->edges.items[i].to;
        const struct ht_value *own = rank < c->job->size ? ht_history_of(c, rank, "sites") : NULL;
        if (!own || !graph->vertices.items[rank].stuck)
            continue;
        if (own != seen)
            parting = find_parting(sites, seen = own, meeting->operation);
        if (parting.site)
            HT_PUSH(odd, rank);
        first = first.site ? first : parting;
    }
    if (!first.site)
        return false;

    const struct ht_frame *place = ht_frame_of(c->job, first.site, "at");
    int rank = odd.items[0];
    const struct ht_value *thread = graph->vertices.items[rank].thread;
    ht_ranks_settle(&odd);
    struct ht_finding *finding =
        ht_find(c, HT_LIKELY, "%s fell out of step with the others' collectives in %s",
                ht_ranks_on_hosts(c->job, &odd), ht_frame_text(place));
    finding->ranks = odd;
    ht_locate(finding, odd.items[0], first.site);
    ht_evidence(finding, "Rank %d %s, and rank %d %s.", rank,
                first.fewer ? ht_sprintf("called the one there %s", times(first.fewer))
                            : "never called the one there",
                meeting->ranks.items[0],
                first.fewer ? times(first.more) : ht_sprintf("did %s", times(first.more)));
    ht_evidence(finding,
                "From there on, its calls paired with earlier ones of the other ranks, until it ran out.");
    ht_evidence(finding, "%s %s for it in %s, in %s.", ht_capital(ht_ranks_text(&meeting->ranks)),
                ht_agree(&meeting->ranks, "waits", "wait"), meeting_text(c, meeting),
                ht_where(c->job, meeting->operation->thread));
    if (ht_call_of(thread))
        ht_evidence(finding, "Rank %d is in %s at %s.", rank, ht_string(ht_call_of(thread), "name"),
                    ht_line_of(c->job, thread));
    ht_advise(finding, "make every rank call the collective at %s equally often, even one with no work left.",
              ht_frame_line(place));
    return true;
}

static bool is_file_or_window(const struct ht_job *job, uint64_t group)
{
    const char *maker = ht_string(ht_definition(job, "comm", group), "made_by");
    return ht_starts_with(maker, "MPI_File_") || ht_starts_with(maker, "MPI_Win_");
}

static bool awaits(const struct meeting *meeting, const struct ht_ranks *ranks)
{
    for (size_t i = 0; i < meeting->vertex->edges.count; i++)
        if (ht_ranks_has(ranks, meeting->vertex->edges.items[i].to))
            return true;
    return false;
}

/* A file's or window's collectives are numbered apart from its communicator's, but must keep one order with
 * them. */
static bool find_crossing(struct ht_case *c, const struct meeting *one, const struct meeting *other)
{
    if (!is_file_or_window(c->job, one->operation->group) || one->operation->request ||
        other->operation->request || !one->vertex->stuck || !other->vertex->stuck ||
        !awaits(one, &other->ranks) || !awaits(other, &one->ranks))
        return false;

    const struct meeting *fewer = one->ranks.count < other->ranks.count ? one : other;
    const struct meeting *more = fewer == one ? other : one;
    struct ht_finding *finding =
        ht_find(c, HT_LIKELY, "%s called %s where %s called %s", ht_ranks_on_hosts(c->job, &fewer->ranks),
                fewer->operation->name, ht_ranks_text(&more->ranks), more->operation->name);
    finding->ranks = fewer->ranks;
    ht_locate(finding, fewer->ranks.items[0], fewer->operation->thread);
    for (const struct meeting *each = more; each; each = each == more ? fewer : NULL)
        ht_evidence(finding, "%s %s in %s, in %s.", ht_capital(ht_ranks_text(&each->ranks)),
                    ht_agree(&each->ranks, "is", "are"), meeting_text(c, each),
                    ht_where(c->job, each->operation->thread));
    ht_advise(finding, "call %s on every rank, in the same order as the other collectives%s.",
              one->operation->name,
              strstr(one->operation->name, "_all") ? "; a rank with no data passes a count of 0" : "");
    return true;
}

static size_t find_meetings(const struct ht_graph *graph, struct meeting meetings[MOST_TRIED])
{
    size_t count = 0;

    for (int rank = 0; rank < graph->job->size; rank++) {
        const struct ht_vertex *vertex = &graph->vertices.items[rank];
        for (const struct ht_edge *edge = vertex->edges.items;
             edge && edge < vertex->edges.items + vertex->edges.count; edge++) {
            size_t i = 0;
            if (!edge->operation || edge->operation->kind != HT_OP_COLLECTIVE ||
                edge->operation->api != &ht_mpi_translator)
                continue;
            while (i < count && meetings[i].vertex != &graph->vertices.items[edge->to])
                i++;
            if (i == count && count < MOST_TRIED)
                meetings[count++] = (struct meeting){&graph->vertices.items[edge->to], edge->operation, {0}};
            if (i < count)
                ht_ranks_add(&meetings[i].ranks, rank);
        }
    }
    return count;
}

void ht_rule_unlike_collectives(struct ht_case *c)
{
    struct meeting meetings[MOST_TRIED];
    bool found = false;

    if (!ht_waits_matter(c) || ht_found(c, "collective-mismatch"))
        return;
    size_t count = find_meetings(ht_graph_of(c), meetings);
    /* A collective that some member has yet to begin needs no other explanation for its wait. */
    for (size_t i = 0; i < count && !found; i++)
        found = !meetings[i].vertex->edges.count && find_sizes(c, &meetings[i]);
    for (size_t i = 0; i < count && !found; i++)
        found = find_sites(c, &meetings[i]);
    for (size_t i = 0; i < count * count && !found; i++)
        found = find_crossing(c, &meetings[i / count], &meetings[i % count]);
    if (found)
        drop_early_finalize(c);
}
