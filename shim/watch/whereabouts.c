#include "shim/watch/whereabouts.h"

#include "shim/elf/modules.h"
#include "shim/stack/stack.h"
#include "shim/state/layout.h"
#include "shim/state/table.h"
#include "shim/watch/sampler.h"

static int64_t waiting_since(const struct ht_watch *watch)
{
    return ht_watch_is_polling(watch) ? watch->polling_since : watch->last.frame ? watch->since : INT64_MAX;
}

/* Picks the thread that has waited longest, or else the one that moved last. */
static const struct ht_watch *most_telling(void)
{
    const struct ht_watch *best = NULL;
    HT_EACH_WATCH (watch)
        if (watch->tid && watch->last.id &&
            (!best || waiting_since(watch) < waiting_since(best) ||
             (waiting_since(best) == INT64_MAX && watch->since > best->since)))
            best = watch;
    return best;
}

void ht_whereabouts_publish(void)
{
    static uintptr_t published_caller;
    const struct ht_watch *watch = most_telling();
    struct ht_whereabouts where = ht_process->where;
    struct ht_module module;

    if (!watch)
        return;
    where.id = watch->last.id;
    where.inside = waiting_since(watch) != INT64_MAX;
    where.milliseconds = ht_sampled_at() - (where.inside ? waiting_since(watch) : watch->since);

    unsigned index = watch->last.done / HT_DONE_STEP - !where.inside;
    const struct ht_call *call = &watch->slot->recent[index % HT_RECENT];
    uintptr_t caller = call->id == where.id ? call->caller : 0;
    if (caller != published_caller || (caller && !where.module)) {
        published_caller = caller;
        where.module = 0;
        if (caller && ht_module_find(caller, &module)) {
            ht_module_log(&module);
            where.module = module.id;
            where.offset = caller - module.bias;
        }
    }
    ht_process->where = where;
}
