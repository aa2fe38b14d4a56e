#include "shim/watch/action.h"

#include "shim/base/signals.h"
#include "shim/base/system.h"
#include "shim/log/control.h"
#include "shim/log/log.h"
#include "shim/log/queue.h"
#include "shim/state/neighbours.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"
#include "shim/watch/end.h"
#include "shim/watch/neighbours.h"
#include "shim/watch/snapshot.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_INTERVAL_MS 100
#define NEIGHBOURS_MS 2000
#define BACKSTOP_MS 10000

static uint32_t followed; /* the last verdict */
static uint32_t guards;   /* odd while guarded */

void ht_action_prepare(void)
{
    followed = ht_settings.action == HT_ACTION_STOP ? HT_LOAD(ht_node->verdict) : 0;
    guards = 0;
}

bool ht_job_spans_hosts(void)
{
    unsigned size = (unsigned)ht_identity.launch.size, here = 0;
    bool seen[HT_MAX_PROCESSES] = {0};

    if (size == 0 || size > HT_MAX_PROCESSES || ht_identity.launch.spawned)
        return true;
    /* A rank's children have entries too. */
    HT_EACH_PROCESS (other) {
        unsigned rank = (unsigned)other->rank;
        if (rank < size && !seen[rank]) {
            seen[rank] = true;
            here++;
        }
    }
    return here < size;
}

void ht_action_decide(void)
{
    static const char deeds[HT_ACTION_COUNT][64] = {"", "aborting the job, with exit code 124",
                                                    "every rank dumps core",
                                                    "stopping every rank; SIGCONT resumes them"};
    uint32_t decided = HT_LOAD(ht_node->decided);
    static int64_t waited_ticks; /* for a process that took the decision, and may have died with it */

    if (HT_LOAD(ht_node->verdict) != followed)
        return;
    if ((decided != followed + 1 && HT_CAS(ht_node->decided, decided, followed + 1)) || ++waited_ticks > 8) {
        waited_ticks = 0;
        ht_say("the stall has not ended: %s", deeds[ht_settings.action]);
        ht_control_announce(ht_round_open(HT_REASON_ACTION, NULL));
    }
}

static bool is_stopped(const struct ht_process *process)
{
    return process != ht_process && ht_is_running(process) && ht_life_of(process) == HT_LIFE_STOPPED;
}

static void log_action(const char *round, bool unkillable)
{
    struct ht_text json = ht_long_record();

    ht_log_begin(&json, "action");
    ht_json_string(&json, "action", ht_action_name(ht_settings.action));
    ht_json_string(&json, "round", round);
    if (ht_settings.action != HT_ACTION_STOP && ht_is_leader()) {
        ht_json_array(&json, "killed");
        HT_EACH_PROCESS (other)
            if (is_stopped(other))
                ht_json_int(&json, NULL, other->rank);
        ht_json_end_array(&json);
    }
    if (unkillable)
        ht_json_bool(&json, "unkillable", true);
    ht_log_event(&json);
    if (unkillable && ht_settings.action != HT_ACTION_STOP)
        ht_say("process %d has a thread stuck in the kernel (state D), and may outlive SIGKILL",
               ht_identity.pid);
}

static int64_t dump_allowance(void)
{
    return ht_settings.gpu_dump ? HT_GPU_DUMP_MS : 0;
}

/* The launcher kills everyone as soon as one rank ends, so nobody ends before all have logged. */
static void wait_for_others(uint32_t verdict, int64_t began)
{
    int64_t deadline = ht_now_ms() + NEIGHBOURS_MS + dump_allowance();

    HT_STORE(ht_process->answered, verdict);
    HT_EACH_PROCESS (other) {
        while (ht_is_running(other) && (int32_t)(HT_LOAD(other->answered) - verdict) < 0 &&
               ht_now_ms() < deadline &&
               (ht_life_of(other) == HT_LIFE_ALIVE || ht_life_of(other) == HT_LIFE_UNKNOWN))
            ht_sleep_ms(5);
    }
    if (ht_job_spans_hosts())
        ht_sleep_ms(began + ht_control_interval() + 1000 + dump_allowance() - ht_now_ms());
}

static void kill_stopped(void)
{
    HT_EACH_PROCESS (other) {
        int pid = other->pid;
        if (pid > 1 && is_stopped(other))
            kill(pid, SIGKILL);
    }
}

static void end_process(void)
{
    if (ht_settings.action == HT_ACTION_CORE)
        ht_die_by(SIGABRT);
    syscall(SYS_exit_group, HT_EXIT_STALLED);
}

bool ht_action_follow(void)
{
    uint32_t verdict = HT_LOAD(ht_node->verdict);
    int64_t began = ht_now_ms();
    bool ending = ht_settings.action != HT_ACTION_STOP;
    struct ht_round round;

    if (verdict == followed || ht_settings.action == HT_ACTION_REPORT || !ht_round_read(verdict, &round) ||
        round.reason != HT_REASON_ACTION || (ending && !ht_process_claim_end()))
        return false;
    followed = verdict;
    ht_action_guard(true);
    if (ht_is_leader())
        ht_neighbours_log_absent(round.name);
    bool hold = ending && !ht_settings.gpu_dump; /* the driver's own threads write the dump */
    bool unkillable =
        ht_snapshot_log(&(struct ht_snapshot){round.name, HT_REASON_ACTION, LAST_INTERVAL_MS, hold, NULL});
    log_action(round.name, unkillable);
    if (ending)
        HT_CALL_HOOKS(at_abort);
    if (ending)
        ht_process_log_end(ht_settings.action == HT_ACTION_ABORT ? HT_EXIT_STALLED : 0,
                           ht_settings.action == HT_ACTION_CORE ? SIGABRT : 0);
    ht_log_flush();
    wait_for_others(verdict, began);
    if (ending) {
        kill_stopped();
        ht_process_leave();
        end_process();
    }
    ht_action_guard(false);
    kill(ht_identity.pid, SIGSTOP);
    return true;
}

void ht_action_guard(bool on)
{
    if (on != (guards & 1))
        HT_ADD(guards, 1);
    if (on)
        ht_queue_ring();
}

bool ht_action_backstop(void)
{
    static uint32_t watched;
    static int64_t stuck_ms, looked_at;
    uint32_t guard = HT_LOAD(guards);
    int64_t now = ht_now_ms(), elapsed = now - looked_at;

    stuck_ms = guard == watched ? stuck_ms + (elapsed < 1000 ? elapsed : 1000) : 0;
    watched = guard;
    looked_at = now;
    if (!(guard & 1) || ht_settings.action == HT_ACTION_STOP)
        return false;
    if (stuck_ms >= ht_settings.grace + BACKSTOP_MS + dump_allowance())
        end_process();
    return true;
}
