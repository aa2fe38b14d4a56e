#include "tools/hangtrap/render/formats.h"

const struct ht_output ht_outputs[] = {
    {"text", ht_write_text},
    {"json", ht_write_json},
    {"dot", ht_write_dot},
    {"html", ht_write_html},
};
const size_t ht_output_count = HT_COUNT(ht_outputs);
