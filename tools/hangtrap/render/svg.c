/* Lays the sketch out in rows, with those who wait above those whom they wait for. */
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/render/sketch.h"

enum { CHARACTER = 8, TEXT_WIDTH = 64, BOX_HEIGHT = 46, ROW_HEIGHT = 104, GAP = 28, SIDE = 180 };

struct layout {
    const struct ht_sketch *sketch;
    struct position {
        int level, x, y, width;
        bool entered, left;
    } at[HT_SKETCH_BOXES];
    int width, height;
};

/* A box's level is its longest way down. An arrow back to a box not yet left closes a cycle, and does not
 * count. */
static void find_level(struct layout *layout, size_t box)
{
    struct position *own = &layout->at[box];
    own->entered = true;
    for (size_t to = 0; to < layout->sketch->count; to++) {
        if (!layout->sketch->arrows[box][to].label)
            continue;
        if (!layout->at[to].entered)
            find_level(layout, to);
        if (layout->at[to].left && layout->at[to].level >= own->level)
            own->level = layout->at[to].level + 1;
    }
    own->left = true;
}

static const char *clipped(const char *text)
{
    return ht_shorten(ht_printable(text, false), TEXT_WIDTH);
}

/* Centres a row on x = 0. */
static void place_row(struct layout *layout, const size_t *boxes, size_t count)
{
    int total = -GAP;
    for (size_t i = 0; i < count; i++)
        total += layout->at[boxes[i]].width + GAP;
    for (int x = -total / 2; count > 0; count--, boxes++) {
        struct position *position = &layout->at[*boxes];
        position->x = x + position->width / 2;
        position->y = layout->height + GAP / 2;
        x += position->width + GAP;
    }
    layout->width = total > layout->width ? total : layout->width;
    layout->height += ROW_HEIGHT;
}

static void lay_out(struct layout *layout)
{
    const struct ht_sketch *sketch = layout->sketch;
    for (size_t box = 0; box < sketch->count; box++) {
        size_t title = ht_width(clipped(sketch->boxes[box].title));
        size_t detail = ht_width(clipped(sketch->boxes[box].detail));
        layout->at[box].width = (int)(title > detail ? title : detail) * CHARACTER + GAP;
        if (!layout->at[box].entered)
            find_level(layout, box);
    }
    for (int level = (int)sketch->count - 1; level >= 0; level--) {
        size_t row[HT_SKETCH_BOXES];
        size_t count = 0;
        for (size_t box = 0; box < sketch->count; box++)
            if (layout->at[box].level == level)
                row[count++] = box;
        if (count)
            place_row(layout, row, count);
    }
}

/* An arrow that does not lead to the next row goes round the side, left if down and right if up, where it
 * crosses no box between. */
static void draw_arrow(FILE *out, const struct position *from, const struct position *to,
                       const struct ht_arrow *arrow)
{
    bool down = to->y == from->y + ROW_HEIGHT;
    int side = to->y > from->y ? -1 : 1;
    int x1 = from->x + (down ? 0 : side * from->width / 2);
    int y1 = from->y + (down ? BOX_HEIGHT : BOX_HEIGHT / 2 + 10 * (from == to));
    int x2 = to->x + (down ? (from->x - to->x) / 8 : side * to->width / 2);
    int y2 = to->y + (down ? 0 : BOX_HEIGHT / 2 - 10 * (from == to));
    int out_x = (side * x1 > side * x2 ? x1 : x2) + side * 70;

    fprintf(out, "<path class=\"%s\" d=\"M%d %d", arrow->needed ? "arrow" : "arrow any", x1, y1);
    if (down)
        fprintf(out, "L%d %d\"/>", x2, y2);
    else
        fprintf(out, "C%d %d %d %d %d %d\"/>", out_x, y1, out_x, y2, x2, y2);
    fprintf(out, "<text class=\"via\" text-anchor=\"%s\" x=\"%d\" y=\"%d\">%s</text>\n",
            down || side > 0 ? "start" : "end", down ? (x1 + x2) / 2 + 8 : out_x - side * 8,
            (y1 + y2) / 2 + 4, ht_escape_html(arrow->label));
}

static void draw_box(FILE *out, const struct position *at, const struct ht_box *box)
{
    fprintf(out, "<g class=\"%s\"><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"%d\"/>",
            box->blamed ? "box blamed" : "box", at->x - at->width / 2, at->y, at->width, BOX_HEIGHT,
            box->meeting ? BOX_HEIGHT / 2 : 5);
    fprintf(out, "<text class=\"title\" x=\"%d\" y=\"%d\">%s</text>", at->x, at->y + (*box->detail ? 19 : 28),
            ht_escape_html(clipped(box->title)));
    fprintf(out, "<text x=\"%d\" y=\"%d\">%s</text></g>\n", at->x, at->y + 37,
            ht_escape_html(clipped(box->detail)));
}

void ht_write_svg(FILE *out, const struct ht_sketch *sketch)
{
    struct layout layout = {.sketch = sketch};
    lay_out(&layout);

    int width = layout.width + 2 * SIDE;
    int height = layout.height - ROW_HEIGHT + BOX_HEIGHT + GAP;
    fprintf(out, "<svg role=\"img\" aria-label=\"Wait-for graph\" width=\"%d\" viewBox=\"%d 0 %d %d\">\n",
            width, -width / 2, width, height);
    fputs("<marker id=\"tip\" viewBox=\"0 0 10 10\" refX=\"10\" refY=\"5\" markerWidth=\"7\" "
          "markerHeight=\"7\" orient=\"auto\"><path d=\"M0 0L10 5L0 10z\"/></marker>\n",
          out);
    for (size_t from = 0; from < sketch->count; from++)
        for (size_t to = 0; to < sketch->count; to++)
            if (sketch->arrows[from][to].label)
                draw_arrow(out, &layout.at[from], &layout.at[to], &sketch->arrows[from][to]);
    for (size_t box = 0; box < sketch->count; box++)
        draw_box(out, &layout.at[box], &sketch->boxes[box]);
    fputs("</svg>\n", out);
}
