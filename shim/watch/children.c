#include "shim/watch/children.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"
#include "shim/watch/snapshot.h"

#define PATIENCE_MS 1000
#define INTERVAL_MS 10

static bool is_child(const struct ht_process *other)
{
    return !ht_identity.forked && other->forked && other->rank == ht_process->rank && ht_is_running(other) &&
           !HT_LOAD(other->signal);
}

void ht_children_ask(void)
{
    HT_EACH_PROCESS (other) {
        if (is_child(other)) {
            HT_STORE(other->stacks_wanted, 1);
            ht_futex_ring(&other->bell);
        }
    }
}

void ht_children_await(void)
{
    int64_t deadline = ht_now_ms() + PATIENCE_MS;

    HT_EACH_PROCESS (other)
        while (is_child(other) && HT_LOAD(other->stacks_wanted) && ht_now_ms() < deadline &&
               ht_life_of(other) == HT_LIFE_ALIVE)
            ht_sleep_ms(2);
}

void ht_children_answer(void)
{
    char round[HT_ROUND_MAX];

    if (!HT_LOAD(ht_process->stacks_wanted))
        return;
    ht_round_name(round);
    ht_snapshot_log(
        &(struct ht_snapshot){.round = round, .reason = HT_REASON_SIGNAL, .interval = INTERVAL_MS});
    ht_log_flush();
    HT_STORE(ht_process->stacks_wanted, 0);
}
