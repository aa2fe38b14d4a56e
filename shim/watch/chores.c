#include "shim/watch/chores.h"

#include "shim/base/system.h"
#include "shim/log/console.h"
#include "shim/log/control.h"
#include "shim/log/log.h"
#include "shim/log/queue.h"
#include "shim/log/state.h"
#include "shim/log/writer.h"
#include "shim/state/neighbours.h"
#include "shim/state/process.h"
#include "shim/watch/action.h"
#include "shim/watch/on_stall.h"

#define IDLE_MS 5000

static bool stopping;

void ht_chores_prepare(void)
{
    stopping = false;
}

void ht_chores_stop(void)
{
    HT_STORE(stopping, true);
    ht_queue_ring();
}

/* Returns the time until they are next due. */
static int64_t do_chores(void)
{
    static int64_t due;
    int64_t now = ht_now_ms();

    if (!ht_is_leader() || !ht_is_running(ht_process))
        return IDLE_MS;
    if (now >= due) {
        ht_control_poll();
        int64_t pause = ht_control_pause();
        due = now + (pause < ht_settings.heartbeat ? pause : ht_settings.heartbeat);
        ht_state_update();
    }
    return due - now;
}

void ht_chores_run(void)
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
