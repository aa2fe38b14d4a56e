#include "shim/watch/stalls.h"

#include "shim/log.h"
#include "shim/log/control.h"
#include "shim/log/directory.h"
#include "shim/process.h"
#include "shim/slot.h"
#include "shim/system.h"
#include "shim/watch/action.h"
#include "shim/watch/calls.h"
#include "shim/watch/on_stall.h"
#include "shim/watch/rounds.h"
#include "shim/watch/snapshot.h"

#include <string.h>

#define BURST 20
#define RATION_MS 300000
#define SAME_STALL_MS 5000 /* ranks that stall within this, or a timeout, share a round */

static struct {
    struct ht_ration stalls, listeners;
    int64_t node_active_at;   /* as last read from the table */
    int64_t active_at;        /* the same, on the watchdog's clock */
    int64_t condemning_since; /* or -1 */
} judge;

/* What was logged about each slot's thread. */
static struct account {
    int tid;
    enum { LOGGED_NOTHING, LOGGED_LISTENER, LOGGED_STALL } logged;
    int64_t since;
    bool seen, forgiven;
} accounts[HT_MAX_SLOTS];

void ht_stalls_prepare(void)
{
    memset(accounts, 0, sizeof accounts);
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
    ht_say("%s %s for %ss; logging the stacks of all ranks%s%s",
           overrun->polling ? "has achieved nothing with" : "has been in", ht_call_info(overrun->id)->name,
           seconds, ht_settings.action ? ". If nothing moves, " : "", plans[ht_settings.action]);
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
    if (moment - announced_at >= overrun->timeout && HT_CAS(ht_node->announced_at, announced_at, moment)) {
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
    if (overrun->listener)
        ht_json_bool(&json, "listener", true);
    else
        ht_json_string(&json, "round", round.name);
    ht_json_open_calls(&json, watch);
    ht_log_event(&json);
}

static void log_recovery(int tid, int64_t milliseconds)
{
    char buffer[256];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "recovered");
    ht_json_int(&json, "tid", tid);
    ht_json_seconds(&json, "seconds", milliseconds);
    ht_log_event(&json);
}

/* Returns true if the thread's stall calls for the action. */
static bool judge_thread(struct ht_watch *watch, struct account *account, int64_t now)
{
    struct ht_overrun overrun;
    bool over = ht_watch_overrun(watch, &overrun);

    if (account->seen && (!over || account->tid != watch->tid)) {
        if (account->logged != LOGGED_NOTHING)
            log_recovery(account->tid, now - account->since);
        *account = (struct account){0};
    }
    if (!over || (!account->seen && !overrun.polling && ht_watch_drop_abandoned(watch, true)))
        return false;
    if (!account->seen)
        *account = (struct account){.tid = watch->tid, .since = overrun.since, .seen = true};

    /* A stall that its ration keeps out of the log now is logged when the ration allows. */
    unsigned wanted = overrun.listener ? LOGGED_LISTENER : LOGGED_STALL;
    unsigned kind = ht_call_info(overrun.id)->class;
    bool needs_quiet = kind == HT_CLASS_MPI || kind == HT_CLASS_PROGRESS;
    bool condemns = ht_settings.action != HT_ACTION_REPORT && !overrun.listener && !account->forgiven &&
                    (!needs_quiet || now - judge.active_at >= overrun.timeout);
    bool last_chance =
        condemns && judge.condemning_since >= 0 && now - judge.condemning_since >= ht_settings.grace / 2;
    if (account->logged < wanted &&
        (last_chance ||
         ht_ration_take(overrun.listener ? &judge.listeners : &judge.stalls, BURST, RATION_MS))) {
        account->logged = wanted;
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
    for (unsigned i = 0; i < ht_slots_used(); i++)
        condemned |= judge_thread(&ht_watches[i], &accounts[i], now);
    if (!condemned || judge.condemning_since < 0)
        judge.condemning_since = condemned ? now : -1;

    /* Other hosts must have had time to say that they are still working. */
    int64_t grace =
        ht_job_spans_hosts() && ht_settings.grace < ht_control_lag() ? ht_control_lag() : ht_settings.grace;
    if (condemned && now - judge.condemning_since >= grace)
        ht_action_decide();
}

bool ht_stalls_are_condemning(void)
{
    return judge.condemning_since >= 0;
}

void ht_stalls_forgive(void)
{
    for (unsigned i = 0; i < HT_MAX_SLOTS; i++)
        accounts[i].forgiven = accounts[i].seen;
    judge.condemning_since = -1;
}
