/* Notes what differs between ranks and hosts: the odd one out is often the cause. */
#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/rules/rule.h"

enum { MOST_DIFFERENCES = 6 };

void ht_note_differences(struct ht_case *c)
{
    struct ht_strings lines = ht_differences(c->job, MOST_DIFFERENCES);

    for (size_t i = 0; i < lines.count; i++)
        ht_remark(c, "Ranks differ: %s", lines.items[i]);
}
