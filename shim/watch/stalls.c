#include "shim/watch/stalls.h"

#include "shim/base/system.h"
#include "shim/log/control.h"
#include "shim/log/directory.h"
#include "shim/log/entry.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"
#include "shim/watch/action.h"
#include "shim/watch/calls.h"
#include "shim/watch/on_stall.h"
#include "shim/watch/snapshot.h"

#include <string.h>

#define BURST 20
#define PATIENT_MS 1000 /* a thread that has polled in vain for less has no timeout of its own */
#define RATION_MS 300000
#define SAME_STALL_MS 5000 /* ranks that stall within this, or a timeout, share a round */

static struct {
    struct ht_ration stalls, listeners;
    int64_t node_active_at;   /* as last read from the table */
    int64_t active_at;        /* the same, on the watchdog's clock */
    int64_t condemning_since; /* or -1 */
} judge;

void ht_stalls_prepare(void)
{
    memset(&judge, 0, sizeof judge);
    judge.condemning_since = -1;
}

static void announce(const struct ht_overrun *overrun, int64_t now)
{
    static const char plans[HT_ACTION_COUNT][40] = {"", "the job will be aborted", "the ranks will dump core",
                                                    "the ranks will be stopped"};
    char seconds[24];
    struct ht_text text = HT_TEXT(seconds);

    ht_text_fixed(&text, (now - overrun->since) / 100, 1);
    ht_say("%s %s for %ss%s; logging the stacks of all ranks%s%s",
           overrun->polling ? "has achieved nothing with" : "has been in", ht_call_info(overrun->id)->name,
           seconds, overrun->proved ? ", and the job is proved deadlocked" : "",
           ht_settings.action ? ". If nothing moves, " : "", plans[ht_settings.action]);
    ht_directory_advertise();
}

/* Joins the node's round for this stall, or opens it. */
static void find_round(const struct ht_overrun *overrun, int64_t now, struct ht_round *round)
{
    int64_t opened_at = HT_LOAD(ht_node->opened_at), moment = ht_now_ms();
    int64_t window = overrun->timeout * 3 / 4 < SAME_STALL_MS ? overrun->timeout * 3 / 4 : SAME_STALL_MS;
    int64_t announced_at = HT_LOAD(ht_node->announced_at);

    if ((moment - opened_at >= window || opened_at > moment) && HT_CAS(ht_node->opened_at, opened_at, moment))
        ht_control_announce(ht_round_open(HT_REASON_STALL, NULL));
    for (int tries = 0; !ht_round_read(HT_LOAD(ht_node->rounds), round) && tries < 20; tries++)
        ht_sleep_ms(5);

    /* The round may be another host's, and this node has yet to speak. */
    int64_t quiet = overrun->proved ? SAME_STALL_MS : overrun->timeout;
    if ((!announced_at || moment - announced_at >= quiet) &&
        HT_CAS(ht_node->announced_at, announced_at, moment)) {
        announce(overrun, now);
        ht_on_stall_request(overrun->id, now - overrun->since);
    }
}

static void log_stall(const struct ht_watch *watch, const struct ht_overrun *overrun, int64_t now)
{
    const struct ht_call_info *info = ht_call_info(overrun->id);
    struct ht_round round = {0};

    if (!overrun->listener)
        find_round(overrun, now, &round);

    struct ht_text json = ht_long_record();
    ht_log_begin(&json, "stall");
    ht_json_int(&json, "tid", watch->tid);
    ht_json_string(&json, "call", info->name);
    ht_json_string(&json, "class", ht_class_name(info->class));
    ht_json_seconds(&json, "seconds", now - overrun->since);
    ht_json_seconds(&json, "timeout", overrun->timeout);
    if (overrun->proved)
        ht_json_bool(&json, "proved", true);
    if (overrun->listener)
        ht_json_bool(&json, "listener", true);
    else
        ht_json_string(&json, "round", round.name);
    ht_json_unlogged(&json, ht_process);
    ht_json_open_calls(&json, watch);
    ht_log_event(&json);
}

static void end_stall(struct ht_stall *stall, int64_t now)
{
    char buffer[384];
    struct ht_text json = HT_TEXT(buffer);
    int64_t lasted = now - stall->since;
    if (stall->logged != HT_LOGGED_NOTHING) {
        ht_log_begin(&json, "recovered");
        ht_json_int(&json, "tid", stall->tid);
        ht_json_seconds(&json, "seconds", lasted);
        ht_json_unlogged(&json, ht_process);
        ht_log_event(&json);
    } else if (!stall->listener) {
        ht_process->unlogged_stalls++;
        if (lasted > ht_process->longest_unlogged_ms)
            ht_process->longest_unlogged_ms = lasted;
    }
    *stall = (struct ht_stall){0};
}

/* Returns true if the thread's stall calls for the action. */
static bool judge_thread(struct ht_watch *watch, int64_t now)
{
    struct ht_stall *stall = &watch->stall;
    struct ht_overrun overrun;
    bool over = ht_watch_overrun(watch, &overrun);

    if (stall->given_up_at && stall->tid == watch->tid && watch->completed_at < stall->given_up_at)
        return false;
    if (stall->tid && (!over || stall->given_up_at || stall->tid != watch->tid))
        end_stall(stall, now);
    if (!over || (!stall->tid && !overrun.polling && ht_watch_drop_abandoned(watch, true)))
        return false;
    if (!stall->tid)
        *stall = (struct ht_stall){.tid = watch->tid, .since = overrun.since};
    stall->listener = overrun.listener;
    stall->for_peers = ht_class_waits_for_peers(ht_call_info(overrun.id)->class);

    /* A stall that its ration keeps out of the log now is logged when the ration allows. */
    unsigned wanted = overrun.listener ? HT_LOGGED_LISTENER : HT_LOGGED_STALL;
    bool needs_quiet = !overrun.proved && stall->for_peers;
    bool condemns = ht_settings.action != HT_ACTION_REPORT && !overrun.listener && !stall->forgiven &&
                    (!needs_quiet || now - judge.active_at >= overrun.timeout);
    bool last_chance =
        condemns && judge.condemning_since >= 0 && now - judge.condemning_since >= ht_settings.grace / 2;
    if (stall->logged < wanted &&
        (last_chance ||
         ht_ration_take(overrun.listener ? &judge.listeners : &judge.stalls, BURST, RATION_MS))) {
        stall->logged = wanted;
        log_stall(watch, &overrun, now);
    }
    return condemns;
}

/* Only changes are taken from the table, and dated back on the watchdog's clock, so that time spent suspended
 * does not count as quiet. */
static void follow_activity(int64_t now)
{
    int64_t here = HT_LOAD(ht_node->active_at), elsewhere = HT_LOAD(ht_node->remote_active_at);
    int64_t latest = here > elsewhere ? here : elsewhere, ago = ht_now_ms() - latest;

    if (latest == here)
        ago = 0; /* it was seen within a tick of running time */
    if (latest != judge.node_active_at && now - ago > judge.active_at)
        judge.active_at = now - ago;
    judge.node_active_at = latest;
}

void ht_stalls_judge(int64_t now)
{
    bool condemned = false;

    follow_activity(now);
    HT_EACH_WATCH (watch)
        condemned |= judge_thread(watch, now);
    if (!condemned || judge.condemning_since < 0)
        judge.condemning_since = condemned ? now : -1;

    /* Other hosts must have had time to say that they are still working. */
    int64_t grace =
        ht_job_spans_hosts() && ht_settings.grace < ht_control_lag() ? ht_control_lag() : ht_settings.grace;
    if (condemned && now - judge.condemning_since >= grace)
        ht_action_decide();
}

/* Not so a wait for the GPU, which a dying process cuts short as it aborts its work. */
void ht_stalls_settle(int64_t now)
{
    HT_EACH_WATCH (watch)
        if (watch->stall.for_peers && watch->stall.tid == watch->tid &&
            watch->completed_at > watch->stall.since)
            end_stall(&watch->stall, now);
}

bool ht_stalls_give_up(int tid, int64_t now)
{
    struct ht_watch *watch = ht_watch_of(tid);

    if (!watch || watch->completed_at > watch->polling_since ||
        watch->polled_at - watch->polling_since < PATIENT_MS)
        return false;
    if (watch->stall.logged != HT_LOGGED_STALL) {
        struct ht_overrun overrun = {watch->polled_id, watch->polling_since,
                                     watch->polled_at - watch->polling_since, .polling = true};
        log_stall(watch, &overrun, now);
    }
    watch->stall = (struct ht_stall){tid, HT_LOGGED_STALL, watch->polling_since, .given_up_at = now};
    return true;
}

bool ht_stalls_are_condemning(void)
{
    return judge.condemning_since >= 0;
}

void ht_stalls_forgive(void)
{
    HT_EACH_WATCH (watch)
        watch->stall.forgiven = watch->stall.tid;
    judge.condemning_since = -1;
}
