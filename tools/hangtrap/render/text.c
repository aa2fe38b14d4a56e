/* The report that people read and paste. Unless all is asked for, its length does not grow with the job. */
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/render/formats.h"
#include "tools/hangtrap/render/terminal.h"
#include "tools/hangtrap/symbols/groups.h"

#include <string.h>

enum {
    FINDINGS = 5,
    EVIDENCE_LINES = 14,
    ADVICE_LINES = 6,
    LINE_WIDTH = 400,
    RANK_PLACES = 14,
    THREAD_PLACES = 6,
    WORLDS = 4
};

struct page {
    struct ht_terminal terminal;
    const struct ht_report *report;
    bool abridged;
};

static size_t limit_to(struct page *page, size_t count, size_t limit)
{
    if (page->report->all || count <= limit)
        return count;
    page->abridged = true;
    return limit;
}

static void put_line(struct page *page, const char *lead, const char *text)
{
    const struct ht_terminal *terminal = &page->terminal;
    size_t column = 2 + strlen(lead);

    text = ht_fit(terminal, text);
    text = ht_shorten(text, limit_to(page, ht_width(text), LINE_WIDTH));
    fputs("  ", terminal->out);
    ht_put(terminal, HT_BOLD, lead);
    if (*text == ' ')
        fprintf(terminal->out, "%s\n", text);
    else
        ht_put_wrapped(terminal, HT_PLAIN, text, column, *lead ? column : 4);
}

static void put_finding(struct page *page, size_t index)
{
    const struct ht_terminal *terminal = &page->terminal;
    const struct ht_finding *finding = page->report->diagnosis.findings.items[index];
    const char *title = ht_sprintf("%s: ", ht_finding_title(page->report, index));
    size_t evidence = limit_to(page, finding->evidence.count, EVIDENCE_LINES);
    size_t advice = limit_to(page, finding->advice.count, ADVICE_LINES);

    fputc('\n', terminal->out);
    ht_put(terminal, index == 0 && !ht_is_recovered(finding) ? HT_RED : HT_YELLOW, title);
    ht_put_wrapped(terminal, HT_BOLD, finding->summary, strlen(title), 4);
    for (size_t i = 0; i < evidence; i++)
        put_line(page, "", finding->evidence.items[i]);
    if (evidence < finding->evidence.count)
        put_line(page, "", ht_sprintf("(%s)", ht_plural(finding->evidence.count - evidence, "more line")));
    for (size_t i = 0; i < advice; i++) {
        const char *text = finding->advice.items[i];
        put_line(page, *text == ' ' ? "" : i == 0 ? "Next: " : "      ", text);
    }
}

static void put_findings(struct page *page)
{
    const struct ht_findings *findings = &page->report->diagnosis.findings;
    size_t shown = limit_to(page, findings->count, FINDINGS);
    struct ht_strings rest = {0};

    for (size_t i = 0; i < findings->count; i++) {
        if (i < shown)
            put_finding(page, i);
        else
            HT_PUSH(rest, findings->items[i]->rule->id);
    }
    if (rest.count)
        fprintf(page->terminal.out, "\nFurther findings: %s.\n", ht_join(&rest, FINDINGS));
    if (!findings->count) {
        fputc('\n', page->terminal.out);
        ht_put_wrapped(&page->terminal, page->report->unexplained ? HT_YELLOW : HT_GREEN,
                       ht_no_cause_text(page->report), 0, 4);
    }
}

static struct ht_row row_of(const struct ht_branch *branch, const char *margin, size_t site_width)
{
    size_t padding =
        site_width && *branch->site ? site_width - ht_width(branch->site) + 2 : 2 * !!*branch->site;
    return (struct ht_row){margin, ht_sprintf("%s%*s%s", branch->site, (int)padding, "", branch->label),
                           branch->ending.count ? &branch->ending : NULL,
                           branch->blamed && branch->ending.count ? HT_RED : HT_PLAIN};
}

static void add_rows(const struct page *page, struct ht_rows *rows, const struct ht_branch *branch,
                     const char *margin, size_t limit)
{
    static const char *const parts[2][3] = {{"|- ", "`- ", "|  "}, {"├─ ", "└─ ", "│  "}};
    const char *const *part = parts[page->terminal.unicode];
    struct ht_branch *rest = HT_NEW(struct ht_branch, 1);
    struct ht_branches shown = {0};
    size_t site_width = 0;
    bool top = !branch->parent;

    for (size_t i = 0; i < branch->children.count; i++) {
        struct ht_branch *child = branch->children.items[i];
        if (child->order >= limit)
            continue;
        HT_PUSH(shown, child);
        site_width = ht_width(child->site) > site_width ? ht_width(child->site) : site_width;
    }
    *rest = ht_hidden_children(branch, limit);
    if (rest->label)
        HT_PUSH(shown, rest);
    for (size_t i = 0; i < shown.count; i++) {
        bool last = i + 1 == shown.count;
        HT_PUSH(*rows,
                row_of(shown.items[i], top ? margin : ht_sprintf("%s%s", margin, part[last]), site_width));
        add_rows(page, rows, shown.items[i],
                 top ? margin : ht_sprintf("%s%s", margin, last ? "   " : part[2]), limit);
    }
}

static void put_heading(const struct page *page, const char *heading)
{
    fputc('\n', page->terminal.out);
    ht_put(&page->terminal, HT_BOLD, heading);
    fputc('\n', page->terminal.out);
}

static void put_tree(struct page *page, const char *heading, const struct ht_tree *tree, size_t limit)
{
    struct ht_rows rows = {0};
    bool inferred = false;

    if (!heading || !tree->places.count)
        return;
    add_rows(page, &rows, tree->root, "  ", limit_to(page, tree->places.count, limit));
    put_heading(page, heading);
    ht_put_rows(&page->terminal, &rows, page->report->all);
    for (size_t i = 0; i < rows.count; i++)
        inferred |= rows.items[i].text[0] == '~' || strstr(rows.items[i].text, " ~");
    if (inferred)
        put_line(page, "", "(~ marks a frame inferred by scanning the stack; it may be stale.)");
}

static void put_whole_stacks(struct page *page, const struct ht_report *world)
{
    struct ht_groups groups = ht_group_threads(world->job, world->episode);
    if (groups.count)
        put_heading(page, ht_in_world(world, "Whole stacks, innermost frame first"));
    for (size_t g = 0; g < groups.count; g++) {
        const struct ht_group *group = groups.items[g];
        put_line(page, "",
                 ht_sprintf("%s of rank%s %s", ht_plural(group->threads, "thread"),
                            group->ranks.count == 1 ? "" : "s", ht_ranges(&group->ranks, 0)));
        for (size_t i = 0; i < group->trace->count; i++)
            put_line(page, "",
                     ht_sprintf("    %s%s", ht_frame_text(&group->trace->items[i]),
                                group->trace->items[i].inlined ? " (inlined)" : ""));
        if (group->trace->cut)
            put_line(page, "", "    " HT_ELLIPSIS);
    }
}

static void put_setup(struct page *page)
{
    struct ht_strings lines = ht_setup_lines(ht_report_world(page->report, 0)->job);

    if (lines.count)
        put_heading(page, "Setup");
    for (size_t i = 0; i < lines.count; i++)
        put_line(page, "", lines.items[i]);
}

static void put_worlds(struct page *page)
{
    const struct ht_report *world;
    size_t count = 0;

    for (size_t w = 0; (world = ht_report_world(page->report, w)); w++) {
        count += ht_tree_title(world) != NULL;
        if (limit_to(page, count, WORLDS) < count)
            continue;
        put_tree(page, ht_in_world(world, HT_AT_SIGNAL_TITLE), &world->at_signal, RANK_PLACES);
        put_tree(page, ht_in_world(world, ht_tree_title(world)), &world->ranks, RANK_PLACES);
        put_tree(page, ht_in_world(world, "Other threads"), &world->threads, THREAD_PLACES);
        if (world->all)
            put_whole_stacks(page, world);
    }
    if (limit_to(page, count, WORLDS) < count)
        fprintf(page->terminal.out, "\n(%s)\n", ht_plural(count - WORLDS, "more world"));
}

void ht_write_text(FILE *out, const struct ht_report *report)
{
    struct page page = {.terminal = ht_terminal_on(out), .report = report};

    ht_put_wrapped(&page.terminal, HT_PLAIN, report->headline, 0, 4);
    put_findings(&page);
    put_worlds(&page);

    struct ht_strings notes = ht_report_notes(report);
    if (notes.count)
        put_heading(&page, "Notes");
    for (size_t i = 0; i < notes.count; i++)
        put_line(&page, "", notes.items[i]);
    if (report->all)
        put_setup(&page);
    if (page.abridged)
        fputs("\nSome of this is abridged; --all shows everything.\n", out);
}
