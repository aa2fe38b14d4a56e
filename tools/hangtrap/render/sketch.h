/* The wait-for graph, reduced to a size that can be drawn: in a large job, ranks at one place share a box. */
#ifndef HT_SKETCH_H
#define HT_SKETCH_H

#include "tools/hangtrap/render/report.h"

#define HT_SKETCH_BOXES 32

struct ht_box {
    const char *title, *detail;
    bool blamed;
    bool meeting; /* a collective or "any rank", not a rank */
};

struct ht_arrow {
    const char *label; /* NULL if there is no arrow */
    bool needed;       /* not just one of several candidates */
};

struct ht_sketch {
    size_t count; /* 0 if nobody is known to wait for anybody */
    struct ht_box boxes[HT_SKETCH_BOXES];
    struct ht_arrow arrows[HT_SKETCH_BOXES][HT_SKETCH_BOXES]; /* from, to */
};

const struct ht_sketch *ht_sketch_waits(const struct ht_report *report);

/* Draws it as an svg element, for the style sheet of html.c. */
void ht_write_svg(FILE *out, const struct ht_sketch *sketch);

#endif
