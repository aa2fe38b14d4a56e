#include "shim/log/writer.h"

#include "shim/describe.h"
#include "shim/log.h"
#include "shim/log/console.h"
#include "shim/log/control.h"
#include "shim/log/directory.h"
#include "shim/log/queue.h"
#include "shim/log/state.h"
#include "shim/node/neighbours.h"
#include "shim/node/table.h"
#include "shim/process.h"
#include "shim/system.h"
#include "shim/watch/action.h"
#include "shim/watch/on_stall.h"

#define IDLE_MS 5000

static bool facts_wanted, state_wanted, state_is_final, stopping;

void ht_log_want_facts(void)
{
    HT_STORE(facts_wanted, true);
    ht_queue_ring();
}

void ht_writer_want_state(bool final)
{
    HT_STORE(state_is_final, final);
    HT_STORE(state_wanted, true);
}

void ht_writer_prepare(void)
{
    stopping = state_wanted = false;
}

void ht_writer_stop(void)
{
    HT_STORE(stopping, true);
    ht_queue_ring();
}

static void deliver(const struct ht_entry *entry)
{
    if (entry->destination == HT_TO_STDERR)
        ht_console_write(entry->bytes, entry->length);
    else if (!(entry->key && ht_once_has(entry->key)) && ht_directory_append(entry->bytes, entry->length) &&
             entry->key)
        ht_once_add(entry->key);
}

static void deliver_message(const struct ht_entry *entry)
{
    if (entry->destination == HT_TO_STDERR)
        deliver(entry);
}

void ht_writer_give_up(void)
{
    ht_queue_drain(deliver_message);
}

static void drain(void)
{
    ht_queue_drain(deliver);
    ht_directory_sync();
}

void ht_writer_pass(void)
{
    ht_queue_adopt(drain);
    drain();
    ht_control_send();
    if (HT_SWAP(facts_wanted, false) && ht_facts_log)
        ht_facts_log();
    if (HT_SWAP(state_wanted, false))
        ht_state_write(HT_LOAD(state_is_final));
    drain();
}

/* Returns the time until they are next due. */
static int64_t do_chores(void)
{
    static int64_t due;
    int64_t now = ht_now_ms();

    if (!ht_is_leader() || HT_LOAD(ht_process->status) != HT_STATUS_RUNNING)
        return IDLE_MS;
    if (now >= due) {
        ht_control_poll();
        int64_t pause = ht_control_pause();
        due = now + (pause < ht_settings.heartbeat ? pause : ht_settings.heartbeat);
        ht_state_update();
    }
    return due - now;
}

void ht_writer_run(void)
{
    struct ht_ration follows = {0};

    while (!HT_LOAD(stopping)) {
        uint32_t pass = ht_queue_begin_pass();
        ht_on_stall_run();
        ht_writer_pass();
        ht_queue_end_pass(pass);
        int64_t wait = do_chores();
        if (ht_action_backstop() && wait > 500)
            wait = 500;
        if (ht_ration_take(&follows, 1, IDLE_MS - 100))
            ht_console_follow();
        ht_queue_wait(pass, wait);
    }
}
