/* The stack tree and the wait-for graph, as one graph for Graphviz. */
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/render/formats.h"
#include "tools/hangtrap/render/sketch.h"

#define PLACES 40
#define LINE_WIDTH 200 /* Graphviz refuses very long strings */
#define BLAMED ", fillcolor=\"#fbd9d6\", color=\"#c0271d\""

static const char *line(const char *text)
{
    return ht_escape_dot(ht_shorten(ht_printable(text, false), LINE_WIDTH));
}

static void put_branch(FILE *out, const struct ht_branch *branch, size_t parent, size_t *count, size_t limit)
{
    size_t own = *branch->label ? ++*count : 0;

    if (own)
        fprintf(out, "    s%zu [label=\"%s\\n%s\"%s];\n", own, line(branch->label),
                line(ht_ranks_text(&branch->ranks)), branch->blamed && branch->ending.count ? BLAMED : "");
    if (parent)
        fprintf(out, "    s%zu -> s%zu [label=\" %s\"];\n", parent, own, line(branch->site));
    for (size_t i = 0; i < branch->children.count; i++)
        if (branch->children.items[i]->order < limit)
            put_branch(out, branch->children.items[i], own, count, limit);
    struct ht_branch rest = ht_hidden_children(branch, limit);
    if (rest.label)
        put_branch(out, &rest, own, count, limit);
}

static void put_waits(FILE *out, const struct ht_sketch *sketch, const char *suffix, const char *title)
{
    fprintf(out, "  subgraph cluster_waits%s {\n    label=\"%s\";\n", suffix, line(title));
    for (size_t i = 0; i < sketch->count; i++) {
        const struct ht_box *box = &sketch->boxes[i];
        fprintf(out, "    w%zu%s [label=\"%s%s%s\"%s%s];\n", i, suffix, line(box->title),
                *box->detail ? "\\n" : "", line(box->detail), box->meeting ? ", shape=ellipse" : "",
                box->blamed ? BLAMED : "");
        for (size_t to = 0; to < sketch->count; to++)
            if (sketch->arrows[i][to].label)
                fprintf(out, "    w%zu%s -> w%zu%s [label=\" %s\"%s];\n", i, suffix, to, suffix,
                        line(sketch->arrows[i][to].label),
                        sketch->arrows[i][to].needed ? "" : ", style=dashed");
    }
    fputs("  }\n", out);
}

static void put_world(FILE *out, const struct ht_report *world, size_t *count)
{
    const struct ht_sketch *sketch = ht_sketch_waits(world);
    const char *suffix = world->job->world ? ht_sprintf("_%d", world->job->world) : "";

    if (ht_tree_title(world)) {
        fprintf(out, "  subgraph cluster_stacks%s {\n    label=\"%s\";\n", suffix,
                line(ht_in_world(world, ht_tree_title(world))));
        put_branch(out, world->ranks.root, 0, count, world->all ? SIZE_MAX : PLACES);
        fputs("  }\n", out);
    }
    if (sketch->count)
        put_waits(out, sketch, suffix, ht_in_world(world, "Who waits for whom"));
}

void ht_write_dot(FILE *out, const struct ht_report *report)
{
    const struct ht_findings *findings = &report->diagnosis.findings;
    const struct ht_report *world;
    const char *answer = findings->count
                             ? ht_sprintf("%s: %s", ht_finding_title(report, 0), findings->items[0]->summary)
                             : ht_no_cause_text(report);
    size_t count = 0;

    fprintf(out,
            "digraph hangtrap {\n  graph [fontname=Helvetica, labelloc=t, color=gray, label=\"%s\\n%s\"];\n",
            line(report->headline), line(answer));
    fputs("  node [fontname=Helvetica, shape=box, style=\"rounded,filled\", fillcolor=\"#eef1f5\"];\n"
          "  edge [fontname=Helvetica, fontsize=12];\n",
          out);
    for (size_t w = 0; (world = ht_report_world(report, w)); w++)
        put_world(out, world, &count);
    fputs("}\n", out);
}
