#include "shim/gate.h"

#include "shim/log.h"
#include "shim/node/semaphore.h"
#include "shim/node/table.h"
#include "shim/process.h"
#include "shim/system.h"

#include <errno.h>
#include <string.h>

#define UNAIDED_MS 5000 /* beyond twice its patience, a waiter stops relying on the watchdog */
#define MAX_REOPENS 3   /* in one wait */
#define MAX_MOVES 2     /* to another lane in a row, with no turn taken */

enum { NOT_OPEN = 0, UNUSABLE = -1 }; /* else the set's id + 1 */
static int sets[HT_GATE_COUNT];
static unsigned lanes[HT_GATE_COUNT]; /* where the last turn was taken */

static uint32_t waiting[HT_GATE_COUNT]; /* threads; too many if one left by longjmp */

/* What the watchdog last saw of a semaphore that is waited for, and since when. */
static struct vigil {
    struct ht_semaphore_view view;
    int64_t since; /* or 0 */
} vigils[HT_GATE_COUNT];

/* One word, so that a thread and the watchdog cannot both give the same turn back. 0 is no turn. */
union turn {
    struct {
        int32_t set;
        uint16_t lane, level;
    };
    uint64_t word;
};

/* Private, unlike the slots: a damaged table must not lose a turn. */
static union turn turns[HT_MAX_SLOTS];
static __thread union turn unwatched_turn;

const char *ht_gate_name(enum ht_gate gate)
{
    return gate == HT_GATE_REGISTER ? "register" : "context";
}

static union turn *turn_of(const struct ht_slot *slot)
{
    size_t index = ((uintptr_t)slot - (uintptr_t)ht_process->slots) / sizeof *slot;
    return index < HT_MAX_SLOTS ? &turns[index] : &unwatched_turn;
}

bool ht_gate_is_held(void)
{
    return ht_process && HT_LOAD(turn_of(ht_self)->word) != 0;
}

void ht_gate_abandon(const struct ht_slot *slot, unsigned level)
{
    union turn *place = turn_of(slot), turn = {.word = HT_LOAD(place->word)};

    if (turn.word && turn.level >= level && HT_CAS(place->word, turn.word, 0)) {
        int saved = errno;
        ht_semaphore_give(turn.set - 1, turn.lane);
        errno = saved;
    }
}

void ht_gate_leave(void)
{
    ht_gate_abandon(ht_self, 0);
}

static void give_up(enum ht_gate gate, int set)
{
    if (HT_CAS(sets[gate], set, UNUSABLE))
        ht_warn("semaphore", "cannot use the %s semaphore: %s; those calls are not serialized",
                ht_gate_name(gate), ht_errno_name(errno));
}

static int open_set(enum ht_gate gate)
{
    if (HT_LOAD(sets[gate]) == NOT_OPEN) {
        int id = ht_semaphore_open(gate, ht_settings.slots);
        if (id < 0)
            give_up(gate, NOT_OPEN);
        else if (!HT_CAS(sets[gate], NOT_OPEN, id + 1))
            ht_semaphore_close(id);
    }
    return HT_LOAD(sets[gate]);
}

static void log_overdue(enum ht_gate gate, int holder, int64_t waited_ms)
{
    char buffer[512];
    struct ht_text json = HT_TEXT(buffer);
    struct ht_task task;

    ht_task_read(holder, holder, &task);
    ht_log_begin(&json, "overdue");
    ht_json_string(&json, "gate", ht_gate_name(gate));
    ht_json_seconds(&json, "seconds", waited_ms);
    ht_json_int(&json, "holder_pid", holder);
    ht_json_string(&json, "holder_program", task.name);
    for (unsigned i = 0; i < ht_table_used(); i++)
        if (ht_node->processes[i].pid == holder && ht_node->processes[i].status == HT_STATUS_RUNNING) {
            ht_json_int(&json, "holder_rank", ht_node->processes[i].rank);
            break;
        }
    ht_log_event(&json);
}

int64_t ht_gate_patience_ms(void)
{
    int64_t half = ht_shortest_timeout(&ht_settings) / 2;
    return half && half < ht_settings.lock_wait ? half : ht_settings.lock_wait;
}

static bool stands_still(const struct ht_semaphore_view *before, const struct ht_semaphore_view *after)
{
    return before->turns == after->turns && before->lane == after->lane;
}

static void leave_behind(enum ht_gate gate, int set, const struct ht_semaphore_view *view, int64_t waited_ms)
{
    /* In the file first: the overlap may begin at once, and this process may be killed at any time. */
    log_overdue(gate, view->holder, waited_ms);
    ht_log_flush();
    HT_ADD(ht_process->gates[gate].bypassed, ht_semaphore_leave_behind(set - 1, view));
}

void ht_gates_watch(int64_t now)
{
    for (int gate = 0; gate < HT_GATE_COUNT; gate++) {
        struct vigil *vigil = &vigils[gate];
        int set = HT_LOAD(sets[gate]);
        if (set <= 0 || !HT_LOAD(waiting[gate])) {
            vigil->since = 0;
            continue;
        }
        struct ht_semaphore_view view = ht_semaphore_look(set - 1);
        if (!vigil->since || !stands_still(&vigil->view, &view) ||
            !ht_semaphore_has_waiters(set - 1, view.lane))
            *vigil = (struct vigil){view, now};
        else if (now - vigil->since >= ht_gate_patience_ms())
            leave_behind(gate, set, &view, now - vigil->since);
    }
}

/* Queues for a turn; the result is 0 to go ahead without one. The watchdog times the holder, because a waiter
 * that woke to do so would lose its place in the kernel's queue. */
static union turn queue(enum ht_gate gate)
{
    int64_t unaided = 2 * ht_gate_patience_ms() + UNAIDED_MS, behind_ms = 0;
    struct ht_semaphore_view last = {.turns = -1};
    int reopens = 0, moves = 0;

    for (int set; (set = open_set(gate)) != UNUSABLE && moves <= MAX_MOVES;) {
        struct ht_semaphore_view view = ht_semaphore_look(set - 1);
        moves = view.turns == last.turns ? moves + (view.lane != last.lane) : 0;
        if (!stands_still(&last, &view))
            behind_ms = 0;
        else if (behind_ms >= unaided)
            leave_behind(gate, set, &view, behind_ms);
        last = view;

        int64_t start = ht_now_ms();
        enum ht_take result = ht_semaphore_take(set - 1, view.lane, unaided);
        if (result == HT_TAKE_DONE)
            return (union turn){.set = set, .lane = (uint16_t)view.lane};
        if (result == HT_TAKE_LOST && (errno == EIDRM || errno == EINVAL) && reopens++ < MAX_REOPENS)
            HT_CAS(sets[gate], set, NOT_OPEN);
        else if (result == HT_TAKE_LOST)
            give_up(gate, set);
        else if (errno == EAGAIN) /* a suspension ends in EINTR, and does not count */
            behind_ms += ht_now_ms() - start;
    }
    return (union turn){.word = 0};
}

static union turn queue_and_count(struct ht_slot *slot, enum ht_gate gate)
{
    struct ht_gate_totals *totals = &ht_process->gates[gate];
    int64_t start = ht_now_us();

    HT_STORE(slot->queued, 1);
    HT_ADD(waiting[gate], 1);
    union turn turn = queue(gate);
    HT_ADD(waiting[gate], -1U);
    HT_STORE(slot->queued, 0);

    uint64_t waited = (uint64_t)(ht_now_us() - start);
    HT_ADD(totals->waits, 1);
    HT_ADD(totals->waited_us, waited);
    if (waited > totals->longest_us)
        totals->longest_us = waited;
    return turn;
}

bool ht_gate_enter(struct ht_scope scope, enum ht_gate gate)
{
    if (!scope.slot || ht_gate_is_held())
        return false;

    int saved = errno, set = open_set(gate);
    union turn turn = {.set = set, .lane = (uint16_t)HT_LOAD(lanes[gate])};
    if (set == UNUSABLE)
        turn.word = 0;
    else if (ht_semaphore_take(set - 1, turn.lane, 0) != HT_TAKE_DONE)
        turn = queue_and_count(scope.slot, gate);
    if (turn.word) {
        turn.level = (uint16_t)scope.level;
        HT_STORE(turn_of(scope.slot)->word, turn.word);
        HT_STORE(lanes[gate], turn.lane);
        HT_ADD(ht_process->gates[gate].taken, 1);
    }
    errno = saved;
    return turn.word != 0;
}

void ht_gates_close(void)
{
    for (int gate = 0; gate < HT_GATE_COUNT; gate++) {
        int set = HT_SWAP(sets[gate], UNUSABLE);
        if (set > 0)
            ht_semaphore_close(set - 1);
    }
}

void ht_gates_forget(void)
{
    memset(sets, 0, sizeof sets);
    memset(waiting, 0, sizeof waiting);
    memset(vigils, 0, sizeof vigils);
    memset(turns, 0, sizeof turns);
    unwatched_turn.word = 0;
}
