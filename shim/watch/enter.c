#include "shim/watch/enter.h"

#include "shim/log/log.h"
#include "shim/pin/register.h"
#include "shim/state/table.h"
#include "shim/watch/begin.h"

#include <errno.h>
#include <pthread.h>

static void forget_abandoned_calls(struct ht_slot *slot, uintptr_t frame)
{
    if (slot->anchor.frame <= frame) {
        if (slot->anchor.frame || slot->depth) {
            slot->depth = slot->queued = 0;
            slot->anchor.frame = 0;
        }
        ht_register_abandon(slot, 0);
        return;
    }
    for (unsigned depth; (depth = slot->depth) > 0;) {
        if (depth <= HT_MAX_NESTED && slot->nested_anchor[depth - 1].frame > frame)
            break;
        slot->depth = depth <= HT_MAX_NESTED ? depth - 1 : 0;
        ht_register_abandon(slot, slot->depth + 1);
    }
}

static pthread_key_t thread_end;
static bool has_thread_end;

static void on_thread_end(void *unused __attribute__((unused)))
{
    struct ht_slot *slot = ht_self;
    if (slot->anchor.frame == HT_NO_SLOT) {
        if (ht_bypassing && HT_LOAD(ht_untimed_threads))
            HT_ADD(ht_untimed_threads, -1U);
        return;
    }
    forget_abandoned_calls(slot, UINTPTR_MAX);
    /* A thread that lives for less than a tick is never sampled, but its work counts. */
    if (slot->done || slot->hits)
        HT_STORE(ht_node->active_at, ht_now_ms());
    ht_slot_release();
}

static void make_key(void)
{
    has_thread_end = pthread_key_create(&thread_end, on_thread_end) == 0;
}

/* Returns false if the thread is to stay untimed. */
static bool adopt_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    if (has_thread_end)
        pthread_setspecific(thread_end, &thread_end);
    if (ht_slot_claim())
        return true;
    HT_ADD(ht_untimed_threads, 1);
    ht_warn("slots",
            "there is no memory to time one more thread; while it lives, no wait for a peer ends the job");
    return false;
}

struct ht_slot *ht_slot_acquire(uintptr_t frame)
{
    if (ht_bypassing)
        return NULL;
    if (ht_self->anchor.frame != HT_NO_SLOT) {
        forget_abandoned_calls(ht_self, frame);
        return ht_self;
    }
    int saved = errno;
    ht_bypassing = true;
    bool watched = ht_process_start();
    ht_bypassing = watched && !adopt_thread();
    errno = saved;
    return watched && !ht_bypassing ? ht_self : NULL;
}

struct ht_scope ht_open(const struct ht_call *call, struct ht_anchor anchor)
{
    struct ht_slot *slot = ht_slot_acquire(anchor.frame);

    if (!slot)
        return (struct ht_scope){NULL, 0};
    if (ht_is_idle(slot)) {
        ht_enter(slot, call, anchor);
        return (struct ht_scope){slot, 0};
    }

    unsigned depth = slot->depth;
    if (depth < HT_MAX_NESTED) {
        slot->nested[depth] = *call;
        slot->nested_anchor[depth] = anchor;
        slot->nested_entries++;
        HT_PUBLISH();
        slot->depth = depth + 1;
    }
    return (struct ht_scope){slot, depth + 1};
}

void ht_close(struct ht_scope scope, bool achieved)
{
    if (!scope.slot)
        return;
    scope.slot->depth = scope.level ? scope.level - 1 : 0;
    if (scope.level == 0 && achieved)
        ht_leave(scope.slot);
    else if (scope.level == 0)
        ht_leave_in_vain(scope.slot);
}

void ht_close_idly(struct ht_scope scope)
{
    if (scope.slot && scope.level == 0) {
        scope.slot->anchor.frame = 0;
        scope.slot->idle_tests++;
    } else {
        ht_close(scope, false);
    }
}
