#include "shim/api/mpi/locks.h"

#include "shim/api/mpi/comms.h"
#include "shim/api/mpi/library.h"
#include "shim/base/system.h"
#include "shim/stack/stack.h"

enum { BITS = 6, PROBES = 8, ALL = -100, MOST_SHOWN = 16 };

/* Threads that race for a place may lose a lock, which costs only the naming of its holder. */
static struct lock {
    uint32_t window; /* or 0 */
    int32_t target, type;
    uintptr_t caller;
} locks[(1 << BITS) + PROBES];

static struct lock *find(const struct ht_mpi_arguments *arguments, int32_t target, bool free)
{
    struct lock *first = &locks[ht_mpi_hash(arguments->comm + (uint32_t)target, BITS)];

    for (struct lock *lock = first; lock < first + PROBES; lock++)
        if (free ? !lock->window : lock->window == arguments->comm && lock->target == target)
            return lock;
    return NULL;
}

void ht_mpi_locked(const struct ht_call *call, bool all)
{
    const struct ht_mpi_arguments *arguments = (const struct ht_mpi_arguments *)call->arg;
    int32_t target = all ? ALL : arguments->peer;
    struct lock *lock = find(arguments, target, true);

    if (lock)
        *lock = (struct lock){arguments->comm, target, all ? 0 : arguments->tag, call->caller};
}

void ht_mpi_unlocked(const struct ht_call *call, bool all)
{
    const struct ht_mpi_arguments *arguments = (const struct ht_mpi_arguments *)call->arg;
    struct lock *lock = find(arguments, all ? ALL : arguments->peer, false);

    if (lock)
        lock->window = 0;
}

bool ht_mpi_is_exclusive(int type)
{
    return type == (ht_mpi.flavour == HT_MPI_MPICH ? HT_MPICH_LOCK_EXCLUSIVE : HT_OPEN_MPI_LOCK_EXCLUSIVE);
}

void ht_mpi_json_locks(struct ht_text *json)
{
    struct ht_mpi_comm window;
    unsigned shown = 0;

    for (size_t i = 0; i < HT_COUNT(locks) && shown < MOST_SHOWN; i++) {
        struct lock lock = locks[i];
        if (!lock.window || !ht_mpi_comm_read(ht_mpi_comm_place(lock.window), &window) || window.freed ||
            (lock.target != ALL && ht_mpi_peer_of(&window, lock.target) < 0))
            continue;
        if (shown++ == 0)
            ht_json_array(json, "window_locks");
        ht_json_object(json, NULL);
        ht_json_hex(json, "comm", window.id);
        if (lock.target != ALL)
            ht_json_int(json, "target", ht_mpi_peer_of(&window, lock.target));
        ht_json_bool(json, "exclusive", ht_mpi_is_exclusive(lock.type));
        ht_json_caller(json, "at", lock.caller);
        ht_json_end_object(json);
    }
    if (shown)
        ht_json_end_array(json);
}
