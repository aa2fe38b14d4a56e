#include "shim/signal/termination.h"

#include "shim/base/system.h"
#include "shim/elf/libc.h"
#include "shim/log/log.h"
#include "shim/signal/dispositions.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"
#include "shim/watch/children.h"
#include "shim/watch/end.h"
#include "shim/watch/neighbours.h"
#include "shim/watch/snapshot.h"
#include "shim/watch/watchdog.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HANDLED_INTERVAL_MS 10
#define ARRIVAL_MS 50 /* for the launcher to signal the other ranks too */
#define LINGER_MS 1000

static const int signals[] = {SIGTERM, SIGINT};

static struct arrival {
    uint32_t busy;
    int signal, sender;
    bool handled;
    struct ht_interruption where; /* tid is 0 if no thread took the signal */
} arrivals[2]; /* handled or not: the one that ends the process must not wait for the other */

static struct ht_ration handled_ration;

static void log_arrival(void *argument)
{
    struct arrival *arrival = argument;
    char buffer[384], round[HT_ROUND_MAX];
    struct ht_text json = HT_TEXT(buffer);

    /* If the launcher sent this because a rank died, that rank is the only one gone so far. */
    if (!HT_LOAD(ht_node->ending))
        ht_neighbours_find_dead();
    if (!arrival->handled && !ht_identity.forked) /* a rank may end its own workers */
        HT_STORE(ht_node->ending, 1);
    ht_round_name(round);
    ht_log_begin(&json, "signal");
    ht_json_string(&json, "signal", ht_signal_name(arrival->signal));
    if (arrival->where.tid)
        ht_json_int(&json, "sender", arrival->sender);
    ht_json_bool(&json, "handled", arrival->handled);
    ht_json_string(&json, "round", round);
    ht_log_event(&json);
    ht_children_ask();
    ht_snapshot_log(&(struct ht_snapshot){round, HT_REASON_SIGNAL, arrival->handled ? HANDLED_INTERVAL_MS : 0,
                                          !arrival->handled, arrival->where.tid ? &arrival->where : NULL});
    ht_children_await();
    HT_STORE(arrival->busy, 0);
}

/* One that is stopped, or waits for a core, has not run its handler yet. */
static bool is_signalled(const struct ht_process *other, int signal)
{
    char path[32];
    uint64_t pending = ht_file_number(HT_FORMAT(path, "/proc/%d/status", other->pid), "ShdPnd:", 16, 0);

    return pending >> (signal - 1) & 1 || HT_LOAD(other->signal);
}

static bool is_present(const struct ht_process *other)
{
    enum ht_life life = ht_is_running(other) ? ht_life_of(other) : HT_LIFE_GONE;
    return life == HT_LIFE_ALIVE || life == HT_LIFE_STOPPED;
}

/* Launchers send KILL as soon as the first rank is gone, so give the others time to log. */
static void linger(int signal)
{
    int64_t start = ht_now_ms();

    HT_EACH_PROCESS (other) {
        for (bool signalled = false; is_present(other); ht_sleep_ms(2)) {
            signalled = signalled || is_signalled(other, signal);
            if (ht_now_ms() - start >= (signalled ? LINGER_MS : ARRIVAL_MS))
                break;
        }
    }
}

static void end_by(int signal)
{
    ht_process_end(0, signal);
    linger(signal);
    ht_die_by(signal);
}

static void record(int signal, const siginfo_t *info, const void *context, bool handled)
{
    struct arrival *arrival = &arrivals[handled];

    if (!HT_CAS(arrival->busy, 0, 1))
        return;
    arrival->signal = signal;
    arrival->handled = handled;
    arrival->where.tid = 0;
    if (info && context) {
        arrival->sender = info->si_code <= 0 ? info->si_pid : 0;
        ht_interruption_take(&arrival->where, context);
    }
    ht_watchdog_delegate(log_arrival, arrival);
}

static void on_termination(int signal, siginfo_t *info, void *context)
{
    int saved = errno;
    struct sigaction action = ht_disposition_of(signal);
    bool watched = ht_process_is_watched();

    if (watched)
        HT_STORE(ht_process->signal, (uint32_t)signal);
    if (ht_is_handler(&action)) {
        if (watched && ht_ration_take(&handled_ration, 3, 60000))
            record(signal, info, context, true);
        errno = saved;
        ht_disposition_deliver(&action, signal)(signal, info, context);
        if (watched)
            HT_STORE(ht_process->signal, 0);
    } else if (watched && ht_process_claim_end()) {
        record(signal, info, context, false);
        end_by(signal);
    } else {
        if (watched)
            ht_process_await_end();
        ht_die_by(signal);
    }
}

void ht_termination_install(void)
{
    /* The first process of a container ignores what it has no handler for. */
    for (size_t i = 0; i < HT_COUNT(signals) && ht_identity.pid != 1; i++)
        ht_disposition_front(signals[i], on_termination);
}

void ht_termination_forget(void)
{
    for (size_t i = 0; i < HT_COUNT(signals); i++)
        ht_disposition_withdraw(signals[i]);
    arrivals[0].busy = arrivals[1].busy = 0;
}

/* Sets `*signal` to 0 at a thread that is stuck, and may have been given it. */
static bool look_for_taker(int tid, void *context)
{
    int *signal = context;

    if (ht_thread_state(tid) == 'D' && ht_thread_accepts(tid, *signal))
        *signal = 0;
    return *signal;
}

static bool has_stuck_taker(int signal)
{
    ht_each_thread(look_for_taker, &signal);
    return !signal;
}

void ht_termination_watch(void)
{
    static int pending_ticks[HT_COUNT(signals)];
    sigset_t pending;

    if (ht_identity.pid == 1 || sigpending(&pending) != 0)
        return;
    for (size_t i = 0; i < HT_COUNT(signals); i++) {

        struct sigaction action = ht_disposition_of(signals[i]), real;

        pending_ticks[i] = sigismember(&pending, signals[i]) ? pending_ticks[i] + 1 : 0;
        if (pending_ticks[i] < 2 || ht_real_sigaction(signals[i], NULL, &real) != 0 ||
            real.sa_sigaction != on_termination)
            continue;

        bool handled = ht_is_handler(&action);
        if (!has_stuck_taker(signals[i]) || (handled ? pending_ticks[i] > 2 : !ht_process_claim_end()))
            continue;
        HT_STORE(ht_process->signal, (uint32_t)signals[i]);
        static struct arrival arrival;
        arrival = (struct arrival){.signal = signals[i], .handled = handled};
        log_arrival(&arrival);
        if (!handled)
            end_by(signals[i]);
    }
}
