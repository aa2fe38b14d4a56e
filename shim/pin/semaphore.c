#include "shim/pin/semaphore.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/pin/semset.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#define UNAIDED_MS 2500 /* beyond its patience, after which a waiter suspects that the watchdog is stuck */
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

/* One word, so that a thread and the watchdog cannot both release it. */
union hold {
    struct {
        int set; /* never 0 */
        unsigned level;
    };
    uint64_t word;
};

bool ht_semaphore_is_held(void)
{
    return HT_LOAD(ht_self->held) != 0;
}

void ht_semaphore_abandon(struct ht_slot *slot, unsigned level)
{
    union hold hold = {.word = HT_LOAD(slot->held)};

    if (hold.word && hold.level >= level && HT_CAS(slot->held, hold.word, 0)) {
        int saved = errno;
        ht_semset_release(hold.set - 1);
        errno = saved;
    }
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
    for (unsigned i = 0; i < ht_table_used(); i++)
        if (ht_node->processes[i].pid == pid && ht_node->processes[i].status == HT_STATUS_RUNNING) {
            ht_json_int(json, "holder_rank", ht_node->processes[i].rank);
            break;
        }
}

static void bypass(enum ht_semaphore which, const struct ht_semset_view *view, int64_t waited_ms)
{
    char buffer[512];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "overdue");
    ht_json_string(&json, "gate", ht_semaphore_name(which));
    ht_json_seconds(&json, "seconds", waited_ms);
    if (view->holder > 0)
        name_holder(&json, view->holder);
    ht_log_event(&json);
    ht_log_flush(); /* first: the overlap may begin at once, and this process may be killed at any time */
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

static int wait_and_count(struct ht_slot *slot, enum ht_semaphore which, int set)
{
    struct ht_semaphore_totals *totals = &ht_process->semaphores[which];
    int64_t start = ht_now_us();

    HT_STORE(slot->queued, 1);
    HT_ADD(semaphores[which].waiters, 1);
    set = wait_for(which, set);
    if (!ht_node)
        return 0;
    HT_ADD(semaphores[which].waiters, -1U);
    HT_STORE(slot->queued, 0);

    uint64_t waited = (uint64_t)(ht_now_us() - start);
    HT_ADD(totals->waits, 1);
    HT_ADD(totals->waited_us, waited);
    if (waited > totals->longest_us)
        totals->longest_us = waited;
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
        HT_STORE(scope.slot->held, ((union hold){{set, scope.level}}).word);
        HT_ADD(ht_process->semaphores[which].taken, 1);
    }
    errno = saved;
    return set != 0;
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
}
