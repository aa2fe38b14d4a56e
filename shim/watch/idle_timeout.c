#include "shim/watch/idle_timeout.h"

#include "shim/base/api.h"
#include "shim/base/system.h"
#include "shim/log/control.h"
#include "shim/log/directory.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"
#include "shim/watch/action.h"
#include "shim/watch/on_stall.h"

#define BURST 20
#define RATION_MS 300000

static struct job {
    int64_t awake_at;   /* as last read from the table */
    int64_t since;      /* when that changed */
    int64_t stalled_at; /* when this process logged the stall, or 0 */
    bool decided;
    struct ht_ration stalls;
} job;

void ht_idle_timeout_prepare(void)
{
    job = (struct job){0};
}

static void log_stall(int64_t now)
{
    char buffer[512], seconds[24];
    struct ht_text json = HT_TEXT(buffer), text = HT_TEXT(seconds);
    struct ht_round round = {0};
    uint32_t number = ht_round_open(HT_REASON_STALL, NULL);

    ht_control_announce(number);
    ht_round_read(number, &round);
    ht_text_fixed(&text, (now - job.since) / 100, 1);
    ht_say("no rank has done anything for %ss; logging the stacks of all ranks", seconds);
    ht_directory_advertise();
    ht_on_stall_request(HT_CALL_NONE, now - job.since);

    ht_log_begin(&json, "stall");
    ht_json_int(&json, "tid", 0);
    ht_json_string(&json, "class", "idle");
    ht_json_seconds(&json, "seconds", now - job.since);
    ht_json_seconds(&json, "timeout", ht_settings.idle_timeout);
    ht_json_string(&json, "round", round.name);
    ht_log_event(&json);
    job.stalled_at = now;
}

static void log_recovery(int64_t now)
{
    char buffer[256];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "recovered");
    ht_json_int(&json, "tid", 0);
    ht_json_seconds(&json, "seconds", now - job.since);
    ht_log_event(&json);
    job.stalled_at = 0;
    job.decided = false;
}

/* Only changes are taken from the table, so that time spent suspended does not count. One rank of each node
 * logs the stall, since it is the job's and no thread's. */
void ht_idle_timeout_judge(int64_t now)
{
    if (!ht_settings.idle_timeout || !ht_is_running(ht_process))
        return;

    int64_t here = HT_LOAD(ht_node->awake_at), elsewhere = HT_LOAD(ht_node->remote_awake_at);
    int64_t latest = here > elsewhere ? here : elsewhere, claimed = HT_LOAD(ht_node->idle_claimed);

    if (latest != job.awake_at) {
        if (job.stalled_at)
            log_recovery(now);
        job.awake_at = latest;
        job.since = now;
    }
    if (now - job.since < ht_settings.idle_timeout || ht_identity.forked)
        return;
    /* Other hosts must have had time to say that they are still working. */
    if (ht_job_spans_hosts() && now - job.since < ht_settings.idle_timeout + ht_control_lag())
        return;
    if (claimed != latest && HT_CAS(ht_node->idle_claimed, claimed, latest)) {
        if (ht_ration_take(&job.stalls, BURST, RATION_MS) || ht_settings.action != HT_ACTION_REPORT)
            log_stall(now);
    } else if (job.stalled_at && !job.decided && ht_settings.action != HT_ACTION_REPORT &&
               now - job.stalled_at >= ht_settings.grace) {
        job.decided = true;
        ht_action_decide();
    }
}
