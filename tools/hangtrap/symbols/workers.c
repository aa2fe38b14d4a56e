#include "tools/hangtrap/symbols/workers.h"

#include "common/runtimes.h"
#include "tools/hangtrap/base/strings.h"

#include <string.h>

static bool is_of(const struct ht_frame *frame, const char *const *prefixes)
{
    for (; frame->module && *prefixes; prefixes++)
        if (ht_starts_with(basename(frame->module), *prefixes))
            return true;
    return false;
}

enum ht_work ht_work_of(const struct ht_job *job, const struct ht_value *thread)
{
    static const char *const runtimes[] = HT_TASK_RUNTIMES, *const helpers[] = HT_RUNTIME_HELPERS;
    const struct ht_trace *trace = ht_trace_of(job, thread);
    bool only_helpers = true, user = false;

    for (const struct ht_frame *frame = trace->items; frame < trace->items + trace->count; frame++) {
        if (is_of(frame, runtimes))
            return only_helpers ? HT_IDLE_WORKER : user ? HT_IN_TASK : HT_NO_WORKER;
        only_helpers &= !frame->watched && is_of(frame, helpers);
        user |= frame->user;
    }
    return HT_NO_WORKER;
}
