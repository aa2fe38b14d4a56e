#include "shim/api/mpi/threads.h"

#include "shim/log/log.h"
#include "shim/stack/stack.h"
#include "shim/state/slot.h"

#include <errno.h>

enum { CHECKED_CALLS = 2000, CHECKED_THREADS = 16 };

static int level = HT_MPI_THREAD_MULTIPLE, initializer, calls_to_check, threads_seen;
static bool logged_other_thread, logged_clash;

struct use {
    int tid;
    uint32_t id;
    uintptr_t caller;
};

void ht_mpi_threads_start(int provided)
{
    initializer = ht_gettid();
    HT_STORE(level, provided);
}

static struct use use_by(struct ht_slot *slot, unsigned age)
{
    const struct ht_call *call = &slot->recent[(HT_LOAD(slot->done) / HT_DONE_STEP - age) % HT_RECENT];
    return (struct use){slot->tid, call->id, call->caller};
}

static bool is_in_mpi(const struct ht_slot *slot)
{
    return HT_LOAD(slot->tid) > 0 && HT_LOAD(slot->anchor.frame) &&
           ht_call_info(slot->id)->class == HT_CLASS_MPI;
}

static struct ht_slot *next_in_mpi(struct ht_slot *slot)
{
    while (slot && !is_in_mpi(slot))
        slot = slot->next;
    return slot;
}

static void add_use(struct ht_text *json, const char *key, struct use use)
{
    ht_json_object(json, key);
    ht_json_int(json, "tid", use.tid);
    ht_json_bool(json, "initializer", use.tid == initializer);
    ht_json_string(json, "name", ht_call_info(use.id)->name);
    if (use.caller)
        ht_json_caller(json, "at", use.caller);
    ht_json_end_object(json);
}

static void log_uses(struct use one, struct use other, bool at_once)
{
    int saved = errno;
    char buffer[1024];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "mpi_threads");
    ht_json_int(&json, "level", level);
    ht_json_bool(&json, "at_once", at_once);
    add_use(&json, "one", one);
    add_use(&json, "other", other);
    if (one.tid == ht_gettid())
        ht_json_stack_here(&json);
    ht_log_event(&json);
    errno = saved;
}

bool ht_mpi_threads_check(unsigned id, const void *caller)
{
    static __thread bool seen;

    if (HT_LOAD(level) == HT_MPI_THREAD_MULTIPLE || HT_LOAD(logged_clash) ||
        (seen && HT_LOAD(calls_to_check) <= 0))
        return false;

    struct use own = {ht_self->tid, id, (uintptr_t)caller};
    struct ht_slot *other = next_in_mpi(ht_slots());
    if (!seen && own.tid != initializer && HT_ADD(threads_seen, 1) <= CHECKED_THREADS)
        HT_STORE(calls_to_check, CHECKED_CALLS);
    seen = true;
    if (other && !HT_SWAP(logged_clash, true))
        log_uses(own, use_by(other, 0), true);
    else if (own.tid != initializer && level < HT_MPI_THREAD_SERIALIZED &&
             !HT_SWAP(logged_other_thread, true))
        log_uses(own, (other = ht_slot_of(initializer)) ? use_by(other, 1) : (struct use){.tid = initializer},
                 false);
    return HT_ADD(calls_to_check, -1) > 0;
}

void ht_mpi_threads_watch(void)
{
    if (HT_LOAD(level) == HT_MPI_THREAD_MULTIPLE || HT_LOAD(logged_clash))
        return;

    struct ht_slot *one = next_in_mpi(ht_slots());
    if (!one)
        return;
    uint32_t done = HT_LOAD(one->done), polls = HT_LOAD(one->polls);
    bool inside = is_in_mpi(one);
    struct ht_slot *other = next_in_mpi(one->next);

    /* They overlap only if the first is still in the same call. */
    if (inside && other && is_in_mpi(one) && done == HT_LOAD(one->done) && polls == HT_LOAD(one->polls) &&
        !HT_SWAP(logged_clash, true))
        log_uses(use_by(one, 0), use_by(other, 0), true);
}
