#include "shim/watch/idle.h"

#include "shim/base/json.h"
#include "shim/base/system.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/sampler.h"

#define TRICKLE_NS_PER_MS 20000 /* 2% of a core, which libraries' housekeeping threads stay below */
#define WORK_NS 15000000        /* more than the kernel's accounting of other cores lags by */

static struct idle {
    int64_t now, cpu_ns, work_ns;
    int64_t since, longest; /* of this process; `longest` is of the spells that ended */
} idle;

void ht_idle_prepare(void)
{
    idle = (struct idle){0};
}

static bool has_worked(int64_t now)
{
    int64_t before = idle.cpu_ns;

    idle.cpu_ns = ht_program_cpu_ns();
    idle.work_ns += idle.cpu_ns - before - (now - idle.now) * TRICKLE_NS_PER_MS;
    bool worked = idle.work_ns >= WORK_NS || ht_completed_at() > idle.since || !idle.now;
    if (worked || idle.work_ns < 0)
        idle.work_ns = 0;
    idle.now = now;
    return worked;
}

void ht_idle_watch(int64_t now)
{
    if (has_worked(now)) {
        if (now - idle.since > idle.longest)
            idle.longest = now - idle.since;
        idle.since = now;
        if (ht_settings.idle_timeout)
            HT_STORE(ht_node->awake_at, ht_now_ms());
    }
}

void ht_json_idle(struct ht_text *json)
{
    ht_json_seconds(json, "idle", idle.now - idle.since);
    ht_json_seconds(json, "longest_idle", idle.longest);
}
