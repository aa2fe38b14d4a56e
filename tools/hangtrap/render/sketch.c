#include "tools/hangtrap/render/sketch.h"

#include "tools/hangtrap/waits/graph.h"

#include <string.h>

#define FEW 8 /* ranks, culprits or collectives that each get a box of their own */

struct crowd {
    size_t box, vertices;
    int first;
    struct ht_ranks ranks;
};

struct sketcher {
    const struct ht_report *report;
    const struct ht_graph *graph;
    struct ht_sketch *sketch;
    struct crowd crowds[HT_SKETCH_BOXES];
    struct crowd **of_vertex;
    struct ht_map by_key;
};

/* Returns the meeting that is all that a vertex waits for, else 0. */
static int sole_meeting(const struct ht_graph *graph, const struct ht_vertex *vertex)
{
    return vertex->edges.count == 1 && vertex->edges.items[0].to >= graph->job->size
               ? vertex->edges.items[0].to
               : 0;
}

/* The box is about the call, not about what the library does inside it. */
static const char *detail_of(const struct ht_branch *place)
{
    const char *text = ht_branch_text(place);
    const char *inside = strstr(text, " > " HT_ELLIPSIS);
    return inside && !strstr(inside, " at ") && *place->site ? ht_sprintf("%.*s", (int)(inside - text), text)
                                                             : text;
}

static void add_vertex(struct sketcher *sketcher, int vertex)
{
    const struct ht_report *report = sketcher->report;
    const struct ht_vertex *about = &sketcher->graph->vertices.items[vertex];
    bool rank = vertex < report->job->size;
    bool blamed = rank && ht_ranks_has(&report->culprits, vertex);
    size_t meetings = sketcher->graph->vertices.count - (size_t)report->job->size;
    int meeting = rank && meetings <= FEW ? sole_meeting(sketcher->graph, about) : 0;
    bool alone = rank ? (report->job->size <= FEW && !meeting) || (blamed && report->culprits.count <= FEW)
                      : meetings <= FEW;
    uintptr_t alike = rank ? (uintptr_t)report->ranks.of_rank[vertex]
                           : (uintptr_t)ht_intern_string(about->name ? about->name : "");
    struct crowd **crowd = (struct crowd **)ht_map_at(&sketcher->by_key, alone ? (uintptr_t)vertex : alike,
                                                      alone + 2U * blamed + 4U * (unsigned)meeting);

    if (!*crowd && sketcher->sketch->count == HT_SKETCH_BOXES) {
        *crowd = &sketcher->crowds[HT_SKETCH_BOXES - 1];
        sketcher->sketch->boxes[HT_SKETCH_BOXES - 1] = (struct ht_box){.detail = "at various places"};
    } else if (!*crowd) {
        size_t box = sketcher->sketch->count++;
        *crowd = &sketcher->crowds[box];
        **crowd = (struct crowd){.box = box, .first = vertex};
        sketcher->sketch->boxes[box] =
            (struct ht_box){.detail = rank ? detail_of(report->ranks.of_rank[vertex]) : "",
                            .blamed = blamed,
                            .meeting = !rank};
    }
    (*crowd)->vertices++;
    if (rank)
        HT_PUSH((*crowd)->ranks, vertex);
    sketcher->of_vertex[vertex] = *crowd;
}

static void name_box(const struct sketcher *sketcher, struct crowd *crowd)
{
    const char *name = sketcher->graph->vertices.items[crowd->first].name;
    const char **title = &sketcher->sketch->boxes[crowd->box].title;

    ht_ranks_settle(&crowd->ranks);
    if (crowd->ranks.count)
        *title = ht_ranks_text(&crowd->ranks);
    else if (crowd->vertices == 1)
        *title = ht_vertex_text(sketcher->graph, crowd->first);
    else
        *title = ht_sprintf("%s (%zu of them)", name ? name : "any rank", crowd->vertices);
}

static void add_arrow(struct sketcher *sketcher, size_t from, const struct ht_edge *edge)
{
    struct ht_arrow *arrow =
        &sketcher->sketch->arrows[sketcher->of_vertex[from]->box][sketcher->of_vertex[edge->to]->box];
    const struct ht_operation *operation = edge->operation;
    char label[48] = "";

    if (operation && ht_is_message(operation))
        HT_FORMAT(label,
                  operation->tag >= 0 && sketcher->of_vertex[from]->vertices == 1 ? "%s, tag %d" : "%s",
                  operation->kind == HT_OP_SEND ? "send" : "receive", operation->tag);
    if (!arrow->label)
        arrow->label = ht_intern_string(label);
    else if (strcmp(arrow->label, label) != 0)
        arrow->label = "several";
    arrow->needed |= edge->needed;
}

const struct ht_sketch *ht_sketch_waits(const struct ht_report *report)
{
    struct ht_case *leading = report->diagnosis.leading;
    const struct ht_graph *graph = leading->episode == report->episode
                                       ? ht_graph_of(leading)
                                       : ht_build_graph(report->job, report->episode);
    size_t count = graph->vertices.count;
    struct sketcher sketcher = {.report = report,
                                .graph = graph,
                                .sketch = HT_NEW(struct ht_sketch, 1),
                                .of_vertex = HT_NEW(struct crowd *, count)};
    bool *linked = HT_NEW(bool, count);

    for (size_t v = 0; v < count; v++)
        for (size_t e = 0; e < graph->vertices.items[v].edges.count; e++)
            linked[v] = linked[graph->vertices.items[v].edges.items[e].to] = true;
    /* Culprits go first, so that they have boxes even if others do not. */
    for (int pass = 0; pass < 2; pass++)
        for (size_t v = 0; v < count; v++)
            if (linked[v] && !sketcher.of_vertex[v] && (pass || ht_ranks_has(&report->culprits, (int)v)))
                add_vertex(&sketcher, (int)v);
    for (size_t box = 0; box < sketcher.sketch->count; box++)
        name_box(&sketcher, &sketcher.crowds[box]);
    for (size_t v = 0; v < count; v++)
        for (size_t e = 0; e < graph->vertices.items[v].edges.count; e++)
            add_arrow(&sketcher, v, &graph->vertices.items[v].edges.items[e]);
    return sketcher.sketch;
}
