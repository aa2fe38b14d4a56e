#include "tools/hangtrap/rules/rule.h"

#include "tools/hangtrap/symbols/excerpt.h"
#include "tools/hangtrap/waits/graph.h"

#include <stdarg.h>
#include <string.h>

#define FORMATTED(format)                                  \
    ({                                                     \
        va_list arguments;                                 \
        va_start(arguments, format);                       \
        const char *text = ht_vsprintf(format, arguments); \
        va_end(arguments);                                 \
        text;                                              \
    })

const struct ht_graph *ht_graph_of(struct ht_case *c)
{
    if (!c->graph)
        c->graph = ht_build_graph(c->job, c->episode);
    return c->graph;
}

struct ht_finding *ht_find(struct ht_case *c, enum ht_confidence confidence, const char *summary, ...)
{
    struct ht_finding *finding = HT_NEW(struct ht_finding, 1);
    *finding =
        (struct ht_finding){.job = c->job, .rule = c->rule, .episode = c->episode, .confidence = confidence};
    finding->summary = FORMATTED(summary);
    HT_PUSH(c->findings, finding);
    return finding;
}

void ht_blame(struct ht_finding *finding, int rank)
{
    ht_ranks_add(&finding->ranks, rank);
}

void ht_evidence(struct ht_finding *finding, const char *format, ...)
{
    HT_PUSH(finding->evidence, FORMATTED(format));
}

void ht_advise(struct ht_finding *finding, const char *format, ...)
{
    HT_PUSH(finding->advice, FORMATTED(format));
}

void ht_remark(struct ht_case *c, const char *format, ...)
{
    HT_PUSH(c->notes, FORMATTED(format));
}

struct ht_finding *ht_found(const struct ht_case *c, const char *id)
{
    for (size_t i = 0; i < c->findings.count; i++)
        if (strcmp(c->findings.items[i]->rule->id, id) == 0)
            return c->findings.items[i];
    return NULL;
}

void ht_evidence_trace(struct ht_finding *finding, const struct ht_trace *trace)
{
    struct ht_strings lines = ht_excerpt(finding->job, trace);
    for (size_t i = 0; i < lines.count; i++)
        ht_evidence(finding, "    %s", lines.items[i]);
}

void ht_locate(struct ht_finding *finding, int rank, const struct ht_value *record)
{
    finding->located_rank = rank;
    finding->located_by = record;
}

const struct ht_frame *ht_location(const struct ht_finding *finding)
{
    int rank = finding->ranks.count ? finding->ranks.items[0] : -1;

    if (rank < 0 || rank >= finding->job->size)
        return NULL;
    if (finding->located_by && finding->located_rank == rank)
        return ht_user_frame_of(finding->job, finding->located_by);
    const struct ht_view *view = &finding->episode->ranks[rank];
    if (view->thread)
        return ht_user_frame_of(finding->job, view->thread->record);
    const struct ht_event *exit = ht_last_event(view->process, "mpi_exit");
    return exit ? ht_user_frame_of(finding->job, exit->record) : NULL;
}
