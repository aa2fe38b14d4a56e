/* One page to send to a help desk. It has no script and loads nothing, so any mail or ticket viewer shows it.
 */
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/model/worlds.h"
#include "tools/hangtrap/render/formats.h"
#include "tools/hangtrap/render/sketch.h"
#include "tools/hangtrap/symbols/groups.h"

enum {
    COLOURS = 9,
    PLACES = 300,
    OPEN_PLACES = 14,
    STACKS = 100,
    ROW_CELLS = 32,
    RANGES_WIDTH = 60,
    SMALL_JOB = 2048
};

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2128;--soft:#59636e;--paper:#fff;--card:#f4f6f8;--bad:#c0271d}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ed;--soft:#9aa4b0;--paper:#14171b;--card:#22272e;--"
    "bad:#ff6b60}}\n"
    "body{font:15px/1.5 "
    "system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1100px;margin:auto;padding:16px "
    "24px;overflow-wrap:anywhere}\n"
    "h1{font-size:20px}h2{font-size:17px;margin:28px 0 8px}h3{font-size:16px;margin:0 0 6px}p{margin:2px 0}\n"
    "pre,code,.tree,svg{font:13px/1.6 ui-monospace,Menlo,Consolas,monospace}pre{margin:0;overflow-x:auto}\n"
    "small,.site{color:var(--soft);font-weight:400}.blamed,.cause b{color:var(--bad)}\n"
    ".finding{background:var(--card);border-left:4px solid #d99a00;padding:12px 16px;margin:12px 0}\n"
    ".cause{border-color:var(--bad)}.next{margin-top:8px}\n"
    ".tree details>:not(summary){margin-left:22px}summary{cursor:pointer}.leaf{padding-left:14px}.tree "
    "small{margin-left:14px;font-size:inherit}\n"
    ".legend{list-style:none;padding:0;margin:0 0 12px}\n"
    ".grid{--c:6px;display:flex;flex-wrap:wrap;gap:8px 14px;max-height:420px;overflow:auto}.roomy{--c:16px}\n"
    ".host{font-size:12px}.row{display:flex}\n"
    "i{display:inline-block;height:var(--c,11px);width:calc(var(--n,1)*var(--c,11px));background:#9aa4b0}\n"
    ".roomy i{margin-bottom:2px;height:14px;background-image:linear-gradient(90deg,#0000 14px,var(--paper) "
    "0);background-size:16px}\n"
    ".c0{background-color:#4e79a7}.c1{background-color:#edc948}.c2{background-color:#59a14f}.c3{background-"
    "color:#b07aa1}.c4{background-color:#76b7b2}"
    ".c5{background-color:#9c755f}.c6{background-color:#a0cbe8}.c7{background-color:#f1a340}.c8{background-"
    "color:#2f4b5c}.culprit{background-color:#e3261a}\n"
    ".graph{overflow-x:auto}svg{fill:var(--ink)}.box rect{fill:var(--card);stroke:var(--soft)}.box "
    "text{text-anchor:middle}.title{font-weight:700}\n"
    ".box.blamed rect{stroke:var(--bad);stroke-width:2}.via,marker{fill:var(--soft)}\n"
    ".arrow{fill:none;stroke:var(--soft);stroke-width:1.5;marker-end:url(#tip)}.any{stroke-dasharray:5 4}\n";

static void put_lines(FILE *out, const struct ht_strings *lines, const char *lead)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *text = ht_escape_html(lines->items[i]);
        if (*text == ' ')
            fprintf(out, "<pre>%s</pre>\n", text);
        else if (i == 0 && *lead)
            fprintf(out, "<p class=\"next\"><strong>%s</strong> %s</p>\n", lead, text);
        else
            fprintf(out, "<p>%s</p>\n", text);
    }
}

static void put_findings(FILE *out, const struct ht_report *report)
{
    const struct ht_findings *findings = &report->diagnosis.findings;
    for (size_t i = 0; i < findings->count; i++) {
        const struct ht_finding *finding = findings->items[i];
        fprintf(out, "<section class=\"finding%s\"><h3><b>%s:</b> %s <small>%s</small></h3>\n",
                i == 0 && !ht_is_recovered(finding) ? " cause" : "", ht_finding_title(report, i),
                ht_escape_html(finding->summary), finding->rule->id);
        put_lines(out, &finding->evidence, "");
        put_lines(out, &finding->advice, "Next:");
        fputs("</section>\n", out);
    }
    if (!findings->count)
        fprintf(out, "<p>%s</p>\n", ht_escape_html(ht_no_cause_text(report)));
}

static const char *ranks_text(const struct ht_ranks *ranks)
{
    return ht_sprintf("%s: %s", ht_plural(ranks->count, "rank"), ht_ranges(ranks, RANGES_WIDTH));
}

struct grid {
    const struct ht_report *report;
    struct ht_map colours; /* of places */
    bool mark_culprits;    /* not if all ranks are, when their places say more */
};

static bool is_marked(const struct grid *grid, int rank)
{
    return grid->mark_culprits && ht_ranks_has(&grid->report->culprits, rank);
}

static const char *colour_of(const struct grid *grid, int rank)
{
    const char *colour = ht_map_get(&grid->colours, (uintptr_t)grid->report->ranks.of_rank[rank], 0);
    return is_marked(grid, rank) ? "culprit" : colour ? colour : "other";
}

static void put_legend(FILE *out, struct grid *grid)
{
    const struct ht_report *report = grid->report;
    size_t coloured = 0;

    fputs("<ul class=\"legend\">\n", out);
    if (grid->mark_culprits)
        fprintf(out, "<li><i class=\"culprit\"></i> named by the first finding <small>%s</small>\n",
                ranks_text(&report->culprits));
    for (size_t p = 0; p < report->ranks.places.count; p++) {
        const struct ht_branch *place = report->ranks.places.items[p];
        struct ht_ranks ranks = {0};
        for (size_t i = 0; i < place->ending.count; i++)
            if (!is_marked(grid, place->ending.items[i]))
                HT_PUSH(ranks, place->ending.items[i]);
        if (!ranks.count)
            continue;
        if (coloured == COLOURS) {
            fputs("<li><i class=\"other\"></i> elsewhere\n", out);
            break;
        }
        const char *colour = ht_sprintf("c%zu", coloured++);
        *ht_map_at(&grid->colours, (uintptr_t)place, 0) = (void *)colour;
        fprintf(out, "<li><i class=\"%s\"></i> <code>%s</code> <small>%s</small>\n", colour,
                ht_escape_html(ht_branch_text(place)), ranks_text(&ranks));
    }
    fputs("</ul>\n", out);
}

/* Neighbours of one colour share an element, which keeps the page small at any size of job. */
static void put_host(FILE *out, const struct grid *grid, const char *name, const struct ht_ranks *ranks,
                     bool blamed)
{
    fprintf(out, "<div class=\"host%s\">%s", blamed ? " blamed" : "", ht_escape_html(name));
    for (size_t row = 0; row < ranks->count; row += ROW_CELLS) {
        size_t end = row + ROW_CELLS < ranks->count ? row + ROW_CELLS : ranks->count;
        fputs("<div class=\"row\">", out);
        for (size_t i = row; i < end;) {
            const char *colour = colour_of(grid, ranks->items[i]);
            struct ht_ranks run = {.items = ranks->items + i};
            for (; i < end && colour_of(grid, ranks->items[i]) == colour; i++)
                run.count++;
            fprintf(out, "<i class=\"%s\" style=\"--n:%zu\" title=\"%s\"></i>", colour, run.count,
                    ht_ranks_text(&run));
        }
        fputs("</div>", out);
    }
    fputs("</div>\n", out);
}

static void put_grid(FILE *out, const struct ht_report *report)
{
    const struct ht_job *job = report->job;
    struct grid grid = {.report = report,
                        .mark_culprits =
                            report->culprits.count && report->culprits.count < (size_t)job->size};
    struct tile {
        struct ht_ranks ranks;
        bool blamed;
    } *tiles = HT_NEW(struct tile, job->hosts.count + 1);
    struct ht_map by_host = {0};

    for (size_t h = 0; h < job->hosts.count; h++)
        *ht_map_at(&by_host, (uintptr_t)job->hosts.items[h], 0) = &tiles[h];
    for (int rank = 0; rank < job->size; rank++) {
        struct tile *tile = job->ranks[rank] ? ht_map_get(&by_host, (uintptr_t)job->ranks[rank]->host, 0)
                                             : &tiles[job->hosts.count];
        ht_ranks_add(&tile->ranks, rank);
        tile->blamed |= is_marked(&grid, rank);
    }
    fputs("<h2>Ranks by host</h2>\n", out);
    put_legend(out, &grid);
    fprintf(out, "<div class=\"grid%s\">\n", job->size <= SMALL_JOB ? " roomy" : "");
    for (int blamed = 1; blamed >= 0; blamed--)
        for (size_t h = 0; h <= job->hosts.count; h++)
            if (tiles[h].ranks.count && tiles[h].blamed == blamed)
                put_host(out, &grid, h < job->hosts.count ? job->hosts.items[h]->name : "(host unknown)",
                         &tiles[h].ranks, blamed);
    fputs("</div>\n", out);
}

static void put_branch(FILE *out, const struct ht_branch *branch, size_t limit)
{
    bool forks = branch->parent && branch->children.count;
    if (*branch->label) {
        fprintf(out, "%s<span class=\"site\">%s</span> <span%s>%s</span><small>%s</small>%s\n",
                !forks                        ? "<div class=\"leaf\">"
                : branch->order < OPEN_PLACES ? "<details open><summary>"
                                              : "<details><summary>",
                ht_escape_html(branch->site),
                branch->blamed && branch->ending.count ? " class=\"blamed\"" : "",
                ht_escape_html(branch->label), ranks_text(&branch->ranks), forks ? "</summary>" : "</div>");
    }
    for (size_t i = 0; i < branch->children.count; i++)
        if (branch->children.items[i]->order < limit)
            put_branch(out, branch->children.items[i], limit);
    struct ht_branch rest = ht_hidden_children(branch, limit);
    if (rest.label)
        put_branch(out, &rest, limit);
    fputs(forks ? "</details>\n" : "", out);
}

static void put_tree(FILE *out, const char *heading, const struct ht_tree *tree, bool all)
{
    if (!tree->places.count)
        return;
    fprintf(out, "<h2>%s</h2>\n<div class=\"tree\">\n", heading);
    put_branch(out, tree->root, all ? SIZE_MAX : PLACES);
    fputs("</div>\n", out);
}

static void put_stack(FILE *out, const struct ht_group *group)
{
    const struct ht_trace *trace = group->trace;
    const struct ht_frame *user = ht_user_frame(trace);

    fprintf(out, "<details><summary>%s<small>%s</small></summary><pre>",
            ht_escape_html(ht_frame_text(user || !trace->count ? user : trace->items)),
            ranks_text(&group->ranks));
    for (size_t i = 0; i < trace->count; i++)
        fprintf(out, "%s\n", ht_escape_html(ht_frame_text(&trace->items[i])));
    fputs(trace->cut ? HT_ELLIPSIS "\n</pre></details>\n" : "</pre></details>\n", out);
}

static void put_whole_stacks(FILE *out, const struct ht_report *report)
{
    struct ht_groups groups = ht_group_threads(report->job, report->episode);
    size_t left_out = 0;

    if (!groups.count)
        return;
    fprintf(
        out,
        "<h2>Whole stacks</h2>\n<div class=\"tree\"><details><summary>%s, innermost frame first</summary>\n",
        ht_plural(groups.count, "distinct stack"));
    for (size_t g = 0, culprits = 0; g < groups.count; g++) {
        bool blamed = ht_ranks_has(&report->culprits, groups.items[g]->ranks.items[0]) && culprits++ < STACKS;
        if (report->all || g < STACKS || blamed)
            put_stack(out, groups.items[g]);
        else
            left_out++;
    }
    if (left_out)
        fprintf(out, "<p>%zu more need --all.</p>\n", left_out);
    fputs("</details></div>\n", out);
}

static void put_world(FILE *out, const struct ht_report *report)
{
    const struct ht_sketch *sketch = ht_sketch_waits(report);

    if (report->job->whole && ht_tree_title(report))
        fprintf(out, "<h1>%s</h1>\n", ht_escape_html(ht_capital(ht_world_text(report->job))));
    put_tree(out, HT_AT_SIGNAL_TITLE, &report->at_signal, report->all);
    if (ht_tree_title(report)) {
        put_grid(out, report);
        put_tree(out, ht_tree_title(report), &report->ranks, report->all);
    }
    if (sketch->count) {
        fputs("<h2>Who waits for whom</h2>\n<div class=\"graph\">", out);
        ht_write_svg(out, sketch);
        fputs("</div>\n", out);
    }
    put_tree(out, "Other threads", &report->threads, report->all);
    put_whole_stacks(out, report);
}

void ht_write_html(FILE *out, const struct ht_report *report)
{
    const struct ht_report *world;

    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
            "'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>hangtrap: job %s</title>\n<style>\n%s</style>\n<body>\n<h1>%s</h1>\n",
            ht_escape_html(report->job->name), style, ht_escape_html(ht_capital(report->headline)));
    put_findings(out, report);
    for (size_t w = 0; (world = ht_report_world(report, w)); w++)
        put_world(out, world);

    struct ht_strings notes = ht_report_notes(report);
    fputs(notes.count ? "<h2>Notes</h2>\n" : "", out);
    put_lines(out, &notes, "");

    struct ht_strings setup = ht_setup_lines(ht_report_world(report, 0)->job);
    fputs(setup.count ? "<h2>Setup</h2>\n" : "", out);
    put_lines(out, &setup, "");
    fputs("<p class=\"next\"><small>hangtrap " HT_VERSION "</small></p>\n</html>\n", out);
}
