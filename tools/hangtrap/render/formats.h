/* The formats that a report comes in. */
#ifndef HT_FORMATS_H
#define HT_FORMATS_H

#include "tools/hangtrap/render/report.h"

struct ht_output {
    const char *name;
    void (*write)(FILE *out, const struct ht_report *report);
};

void ht_write_text(FILE *out, const struct ht_report *report);
void ht_write_json(FILE *out, const struct ht_report *report);
void ht_write_dot(FILE *out, const struct ht_report *report);
void ht_write_html(FILE *out, const struct ht_report *report);

/* The first is the default. */
extern const struct ht_output ht_outputs[];
extern const size_t ht_output_count;

#endif
