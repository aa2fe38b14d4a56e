#include "shim/log/entry.h"

#include "shim/base/api.h"
#include "shim/base/signals.h"
#include "shim/state/table.h"

void ht_json_unlogged(struct ht_text *json, const struct ht_process *process)
{
    if (!process->unlogged_stalls)
        return;
    ht_json_int(json, "unlogged_stalls", process->unlogged_stalls);
    ht_json_seconds(json, "longest_unlogged", process->longest_unlogged_ms);
}

void ht_json_totals(struct ht_text *json, const struct ht_process *process)
{
    ht_json_object(json, "calls");
    for (const struct ht_count *count = process->counts; count < process->counts + HT_MAX_COUNTS; count++)
        if (count->count) {
            ht_json_array(json, ht_call_info(count->id)->name);
            ht_json_int(json, NULL, (int64_t)count->count);
            ht_json_int(json, NULL, count->failed);
            ht_json_end_array(json);
        }
    ht_json_end_object(json);
    ht_json_object(json, "gates");
    for (int which = 0; which < HT_SEMAPHORES; which++) {
        const struct ht_semaphore_totals *totals = &process->semaphores[which];
        if (!totals->taken && !totals->bypassed && !totals->waits)
            continue;
        ht_json_object(json, ht_semaphore_name(which));
        ht_json_int(json, "taken", (int64_t)totals->taken);
        ht_json_int(json, "waits", (int64_t)totals->waits);
        ht_json_fixed(json, "waited", (int64_t)totals->waited_us, 6);
        ht_json_fixed(json, "longest", (int64_t)totals->longest_us, 6);
        ht_json_int(json, "bypassed", (int64_t)totals->bypassed);
        ht_json_end_object(json);
    }
    ht_json_end_object(json);
    ht_json_unlogged(json, process);
}

void ht_json_process(struct ht_text *json, const struct ht_process *process, const char *status)
{
    struct ht_whereabouts where = process->where;
    int signal = (int)process->signal;
    char frame[40];

    ht_json_int(json, "pid", process->pid);
    ht_json_int(json, "rank", process->rank);
    ht_json_string(json, "status", status);
    if (signal)
        ht_json_string(json, "signal", ht_signal_name(signal));
    if (where.id) {
        ht_json_string(json, "call", ht_call_info(where.id)->name);
        if (where.module)
            ht_json_string(json, "at", HT_FORMAT(frame, "%lx+%lx", where.module, where.offset));
        ht_json_bool(json, "inside", where.inside);
        ht_json_seconds(json, "seconds", where.milliseconds);
    }
    if (process->resident) {
        ht_json_int(json, "resident", (int64_t)process->resident);
        ht_json_int(json, process->limited_by_cgroup ? "cgroup_memory" : "node_memory",
                    (int64_t)process->memory_limit);
    }
    ht_json_totals(json, process);
}
