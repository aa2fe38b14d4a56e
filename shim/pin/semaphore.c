#include "shim/pin/semaphore.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/pin/semset.h"
#include "shim/pin/tickets.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#define UNAIDED_MS 2500 /* beyond its patience, after which a waiter suspects that the watchdog is stuck */
#define SLICE_MS 50
#define MOST_INTERRUPTIONS 3
#define MOST_SETS 100 /* that one wait joins */

static struct semaphore {
    int set;          /* 1 + its id; 0 until it is joined */
    bool off;         /* it cannot be joined, or the process is ending */
    uint32_t waiters; /* threads; too many if one left by longjmp */

    /* What the watchdog last saw while there were some, and since when. */
    struct ht_semset_view seen;
    int64_t since;
} semaphores[HT_SEMAPHORES];

static struct ht_tickets local;
static bool widened;

/* One word, so that a thread and the watchdog cannot both release it. */
union hold {
    struct {
        uint32_t what;  /* a set, or a ticket */
        uint32_t depth; /* 1 + the level of the call */
    };
    uint64_t word;
};

bool ht_semaphore_is_held(void)
{
    return HT_LOAD(ht_self->held) != 0;
}

static bool give_up(uint64_t *word, unsigned level, union hold *hold)
{
    hold->word = HT_LOAD(*word);
    return hold->depth > level && HT_CAS(*word, hold->word, 0);
}

void ht_semaphore_abandon(struct ht_slot *slot, unsigned level)
{
    int saved = errno;
    union hold hold;

    if (give_up(&slot->held, level, &hold))
        ht_semset_release((int)hold.what - 1);
    if (give_up(&slot->ticket, level, &hold))
        ht_tickets_release(&local, hold.what);
    errno = saved;
}

void ht_semaphore_release(void)
{
    ht_semaphore_abandon(ht_self, 0);
}

int64_t ht_semaphore_patience_ms(void)
{
    int64_t half = ht_shortest_timeout(&ht_settings) / 2;
    return half && half < ht_settings.lock_wait ? half : ht_settings.lock_wait;
}

static void name_holder(struct ht_text *json, int pid)
{
    struct ht_task task;

    ht_task_read(pid, pid, &task);
    ht_json_int(json, "holder_pid", pid);
    ht_json_string(json, "holder_program", task.name);
    HT_EACH_PROCESS (other)
        if (other->pid == pid && ht_is_running(other)) {
            ht_json_int(json, "holder_rank", other->rank);
            break;
        }
}

static void log_overdue(enum ht_semaphore which, int holder, int64_t waited_ms)
{
    char buffer[512];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "overdue");
    ht_json_string(&json, "gate", ht_semaphore_name(which));
    ht_json_seconds(&json, "seconds", waited_ms);
    if (holder > 0)
        name_holder(&json, holder);
    ht_log_event(&json);
    ht_log_flush(); /* first: the overlap may begin at once, and this process may be killed at any time */
}

static void bypass(enum ht_semaphore which, const struct ht_semset_view *view, int64_t waited_ms)
{
    log_overdue(which, view->holder, waited_ms);
    HT_ADD(ht_process->semaphores[which].bypassed, ht_semset_bypass(view));
}

static bool is_stuck(const struct ht_semset_view *before, const struct ht_semset_view *now)
{
    return before->full && now->full && before->id == now->id && before->grants == now->grants;
}

void ht_semaphores_watch(int64_t now)
{
    for (enum ht_semaphore which = 0; which < HT_SEMAPHORES; which++) {
        struct semaphore *semaphore = &semaphores[which];
        struct ht_semset_view view = {0};

        if (HT_LOAD(semaphore->waiters))
            view = ht_semset_look(HT_LOAD(semaphore->set) - 1);
        if (!is_stuck(&semaphore->seen, &view))
            semaphore->since = now;
        else if (now - semaphore->since >= ht_semaphore_patience_ms() && ht_semset_has_waiter(view.id))
            bypass(which, &view, now - semaphore->since);
        semaphore->seen = view;
    }
}

/* Returns the set that takes the place of `gone`, which may be 0; or 0 if there is none to be had. */
static int join(enum ht_semaphore which, int gone)
{
    struct semaphore *semaphore = &semaphores[which];

    if (HT_LOAD(semaphore->off))
        return 0;
    int set = 1 + ht_semset_join(which, ht_settings.slots);
    if (!set) {
        HT_STORE(semaphore->off, true);
        ht_warn("semaphore", "cannot use the semaphore: %s; calls are not serialized", ht_errno_name(errno));
    } else if (!HT_CAS(semaphore->set, gone, set) || HT_LOAD(semaphore->off)) {
        ht_semset_leave(set - 1); /* another thread has joined it, or has begun to exit */
    }
    if (set && which == HT_SEMAPHORE_REGISTER && HT_LOAD(widened))
        ht_semset_mark(set - 1);
    return set ? HT_LOAD(semaphore->set) : 0;
}

/* A signal sends a waiter to the back of the kernel's queue, so a timer could keep it there for ever. This
 * holds signals back, as a registration in the driver does, except those that end or stop a job. */
static int acquire_undisturbed(int id, int64_t milliseconds)
{
    static const int urgent[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
    sigset_t most, mask;

    sigfillset(&most);
    for (size_t i = 0; i < HT_COUNT(urgent); i++)
        sigdelset(&most, urgent[i]);
    pthread_sigmask(SIG_BLOCK, &most, &mask);
    int error = ht_semset_acquire(id, milliseconds);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return error;
}

/* Returns the set that it acquired, or 0. The watchdog times the holder, because a waiter that woke to do so
 * would go to the back too. */
static int wait_for(enum ht_semaphore which, int set)
{
    int64_t limit = ht_semaphore_patience_ms() + UNAIDED_MS;

    /* No table: this is a child, forked by a signal handler during the wait. */
    for (unsigned sets = 0, interruptions = 0; set && sets < MOST_SETS && ht_node;) {
        struct ht_semset_view before = ht_semset_look(set - 1);
        int error =
            (interruptions < MOST_INTERRUPTIONS ? ht_semset_acquire : acquire_undisturbed)(set - 1, limit);
        if (!error)
            return set;
        if (error == EINTR) {
            interruptions++;
        } else if (error == EAGAIN) {
            struct ht_semset_view after = ht_semset_look(set - 1);
            if (is_stuck(&before, &after))
                bypass(which, &after, limit);
            else
                limit *= 2; /* the queue moves, but is longer than that */
        } else {
            set = join(which, set);
            sets++;
        }
    }
    return 0;
}

static int64_t begin_wait(struct ht_slot *slot)
{
    HT_STORE(slot->queued, 1);
    return ht_now_us();
}

static void end_wait(struct ht_slot *slot, enum ht_semaphore which, int64_t began_us)
{
    struct ht_semaphore_totals *totals = &ht_process->semaphores[which];
    uint64_t waited = (uint64_t)(ht_now_us() - began_us);

    HT_STORE(slot->queued, 0);
    HT_ADD(totals->waits, 1);
    HT_ADD(totals->waited_us, waited);
    if (waited > totals->longest_us)
        totals->longest_us = waited;
}

static int wait_and_count(struct ht_slot *slot, enum ht_semaphore which, int set)
{
    int64_t began = begin_wait(slot);

    HT_ADD(semaphores[which].waiters, 1);
    set = wait_for(which, set);
    if (!ht_node)
        return 0;
    HT_ADD(semaphores[which].waiters, -1U);
    end_wait(slot, which, began);
    return set;
}

bool ht_semaphore_acquire(struct ht_scope scope, enum ht_semaphore which)
{
    if (!scope.slot || ht_semaphore_is_held())
        return false;

    int saved = errno, set = HT_LOAD(semaphores[which].set);
    if (!set)
        set = join(which, 0);
    if (set && ht_semset_acquire(set - 1, 0) != 0)
        set = wait_and_count(scope.slot, which, set);
    if (set) {
        HT_STORE(scope.slot->held, ((union hold){{(uint32_t)set, 1 + scope.level}}).word);
        if (which != HT_SEMAPHORE_REGISTER) /* else it was counted with the process's */
            HT_ADD(ht_process->semaphores[which].taken, 1);
    }
    errno = saved;
    return set != 0;
}

/* If the holder has the node's semaphore too, that is not waited for all over again. */
static void bypass_local(uint64_t state, int64_t waited_ms)
{
    struct ht_semset_view view = ht_semset_look(HT_LOAD(semaphores[HT_SEMAPHORE_REGISTER].set) - 1);

    log_overdue(HT_SEMAPHORE_REGISTER, ht_identity.pid, waited_ms);
    if (view.holder == ht_identity.pid)
        ht_semset_bypass(&view);
    HT_ADD(ht_process->semaphores[HT_SEMAPHORE_REGISTER].bypassed,
           ht_tickets_bypass(&local, state, ht_settings.slots));
}

/* The first in line times the holder. It leaves out suspensions, and the holder's own wait for the node's. */
static void wait_for_local(uint32_t ticket)
{
    const struct semaphore *node = &semaphores[HT_SEMAPHORE_REGISTER];
    uint64_t state = HT_LOAD(local.state);
    int64_t waited = 0, then = ht_now_ms();

    while (ht_node && !ht_tickets_await(&local, ticket, ht_settings.slots, SLICE_MS)) {
        int64_t now = ht_now_ms();
        waited += now - then < UNAIDED_MS ? now - then : SLICE_MS;
        then = now;
        if (state != HT_LOAD(local.state) ||
            (HT_LOAD(node->waiters) && ht_semset_has_waiter(node->set - 1))) {
            state = HT_LOAD(local.state);
            waited = 0;
        } else if (ht_node && waited >= ht_semaphore_patience_ms() &&
                   (ht_tickets_await(&local, ticket, ht_settings.slots + 1, 0) ||
                    waited >= ht_semaphore_patience_ms() + UNAIDED_MS)) {
            bypass_local(state, waited);
        }
    }
}

bool ht_semaphore_acquire_local(struct ht_scope scope)
{
    if (!scope.slot || HT_LOAD(scope.slot->ticket))
        return false;

    /* Noted before it is admitted, so that a thread which leaves the wait by longjmp holds up nobody. */
    uint32_t ticket = ht_tickets_draw(&local);
    HT_STORE(scope.slot->ticket, ((union hold){{ticket, 1 + scope.level}}).word);
    HT_ADD(ht_process->semaphores[HT_SEMAPHORE_REGISTER].taken, 1);
    if (!ht_tickets_await(&local, ticket, ht_settings.slots, 0)) {
        int saved = errno;
        int64_t began = begin_wait(scope.slot);
        wait_for_local(ticket);
        if (ht_node)
            end_wait(scope.slot, HT_SEMAPHORE_REGISTER, began);
        errno = saved;
    }
    return ht_node != NULL;
}

void ht_semaphore_widen(void)
{
    int saved = errno;

    HT_STORE(widened, true);
    ht_semset_mark(HT_LOAD(semaphores[HT_SEMAPHORE_REGISTER].set) - 1);
    errno = saved;
}

bool ht_semaphore_is_widened(void)
{
    int saved = errno, set = HT_LOAD(semaphores[HT_SEMAPHORE_REGISTER].set);
    int marked = HT_LOAD(widened) ? 1 : set ? ht_semset_marked(set - 1) : -1;

    if (marked < 0 && (set = join(HT_SEMAPHORE_REGISTER, set)))
        marked = ht_semset_marked(set - 1);
    if (marked > 0)
        HT_STORE(widened, true);
    errno = saved;
    return marked > 0;
}

/* Other threads go on using a set for as long as it lasts. */
void ht_semaphores_close(void)
{
    for (struct semaphore *semaphore = semaphores; semaphore < semaphores + HT_SEMAPHORES; semaphore++)
        if (!HT_SWAP(semaphore->off, true) && HT_LOAD(semaphore->set))
            ht_semset_leave(HT_LOAD(semaphore->set) - 1);
}

void ht_semaphores_forget(void)
{
    memset(semaphores, 0, sizeof semaphores);
    local = (struct ht_tickets){0};
}
