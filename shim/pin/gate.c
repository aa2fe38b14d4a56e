#include "shim/pin/gate.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/pin/segment.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>
#include <string.h>

#define UNAIDED_MS \
    2500 /* beyond its patience; a waiter that sleeps this long twice stops relying on the watchdog */
#define MAX_RENEWALS 3 /* in one wait */

static uint32_t waiting[HT_GATE_COUNT]; /* threads; too many if one left by longjmp */

/* What the watchdog last saw of a semaphore that is waited for, and since when. */
static struct vigil {
    uint64_t digest;
    int64_t since; /* or 0 */
} vigils[HT_GATE_COUNT];

/* One word, so that a thread and the watchdog cannot both give the same turn back. 0 is no turn. */
union turn {
    struct {
        uint32_t mark;
        uint16_t place;
        uint8_t edition;
        uint8_t gate : 2, level : 6;
    };
    uint64_t word;
};

bool ht_gate_is_held(void)
{
    return HT_LOAD(ht_self->held) != 0;
}

void ht_gate_abandon(struct ht_slot *slot, unsigned level)
{
    union turn turn = {.word = HT_LOAD(slot->held)};

    if (turn.word && turn.level >= level && HT_CAS(slot->held, turn.word, 0)) {
        int saved = errno;
        ht_semaphore_give(&ht_semaphores[turn.gate], (struct ht_turn){turn.mark, turn.place, turn.edition});
        errno = saved;
    }
}

void ht_gate_leave(void)
{
    ht_gate_abandon(ht_self, 0);
}

static void name_holder(struct ht_text *json, int pid)
{
    struct ht_task task;

    ht_task_read(pid, pid, &task);
    ht_json_int(json, "holder_pid", pid);
    ht_json_string(json, "holder_program", task.name);
    for (unsigned i = 0; i < ht_table_used(); i++)
        if (ht_node->processes[i].pid == pid && ht_node->processes[i].status == HT_STATUS_RUNNING) {
            ht_json_int(json, "holder_rank", ht_node->processes[i].rank);
            break;
        }
}

static void log_overdue(enum ht_gate gate, const struct ht_semaphore_view *view, int64_t waited_ms)
{
    char buffer[512];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "overdue");
    ht_json_string(&json, "gate", ht_gate_name(gate));
    ht_json_seconds(&json, "seconds", waited_ms);
    if (ht_segment_knows(view))
        name_holder(&json, (int)view->pid);
    ht_log_event(&json);
}

int64_t ht_gate_patience_ms(void)
{
    int64_t half = ht_shortest_timeout(&ht_settings) / 2;
    return half && half < ht_settings.lock_wait ? half : ht_settings.lock_wait;
}

static void leave_behind(enum ht_gate gate, const struct ht_semaphore_view *view, int64_t waited_ms)
{
    /* In the file first: the overlap may begin at once, and this process may be killed at any time. */
    log_overdue(gate, view, waited_ms);
    ht_log_flush();
    HT_ADD(ht_process->gates[gate].bypassed, ht_semaphore_leave_behind(&ht_semaphores[gate], view));
}

void ht_gates_watch(int64_t now)
{
    ht_segment_check();
    for (int gate = 0; gate < HT_GATE_COUNT; gate++) {
        struct vigil *vigil = &vigils[gate];
        if (!HT_LOAD(waiting[gate])) {
            vigil->since = 0;
            continue;
        }
        ht_semaphore_tend(&ht_semaphores[gate]);
        struct ht_semaphore_view view = ht_semaphore_look(&ht_semaphores[gate]);
        if (!vigil->since || view.digest != vigil->digest || !view.tid)
            *vigil = (struct vigil){view.digest, now};
        else if (now - vigil->since >= ht_gate_patience_ms())
            leave_behind(gate, &view, now - vigil->since);
    }
}

/* Returns false to go ahead without a turn. The watchdog times the holder, because a waiter that woke to do
 * so would lose its place in the kernel's queue. */
static bool queue(enum ht_gate gate, int64_t since_ms, struct ht_turn *turn)
{
    const struct ht_semaphore *semaphore = &ht_semaphores[gate];
    int64_t spell = ht_gate_patience_ms() + UNAIDED_MS, until = since_ms + spell;
    uint64_t digest = 0;

    /* No table: this is a child, forked by a signal handler during the wait. */
    for (int renewals = 0; renewals <= MAX_RENEWALS && ht_node && ht_segment_open();) {
        enum ht_take result = ht_semaphore_take(semaphore, until, since_ms + spell / 4, turn);
        if (result == HT_TAKE_DONE)
            return true;
        if (result == HT_TAKE_LOST) {
            renewals += ht_segment_renew();
            continue;
        }
        struct ht_semaphore_view view = ht_semaphore_look(semaphore);
        if (view.tid && view.digest == digest)
            leave_behind(gate, &view, spell);
        digest = view.digest;
        until = ht_now_ms() + spell;
    }
    return false;
}

static bool queue_and_count(struct ht_slot *slot, enum ht_gate gate, struct ht_turn *turn)
{
    struct ht_gate_totals *totals = &ht_process->gates[gate];
    int64_t start = ht_now_us();

    HT_STORE(slot->queued, 1);
    HT_ADD(waiting[gate], 1);
    bool taken = queue(gate, start / 1000, turn);
    if (ht_node)
        HT_ADD(waiting[gate], -1U);
    HT_STORE(slot->queued, 0);

    uint64_t waited = (uint64_t)(ht_now_us() - start);
    HT_ADD(totals->waits, 1);
    HT_ADD(totals->waited_us, waited);
    if (waited > totals->longest_us)
        totals->longest_us = waited;
    return taken;
}

bool ht_gate_enter(struct ht_scope scope, enum ht_gate gate)
{
    if (!scope.slot || ht_gate_is_held())
        return false;

    int saved = errno;
    struct ht_turn turn;
    bool taken = ht_segment_open() &&
                 (ht_semaphore_try(&ht_semaphores[gate], &turn) || queue_and_count(scope.slot, gate, &turn));
    if (taken) {
        union turn held = {{turn.mark, turn.place, turn.edition, gate, scope.level}};
        HT_STORE(scope.slot->held, held.word);
        HT_ADD(ht_process->gates[gate].taken, 1);
    }
    errno = saved;
    return taken;
}

void ht_gates_forget(void)
{
    ht_segment_forget();
    memset(waiting, 0, sizeof waiting);
    memset(vigils, 0, sizeof vigils);
}
