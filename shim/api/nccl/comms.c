#include "shim/api/nccl/comms.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"

#include <stdlib.h>

#define MAX_COMMS 1024U

static struct ht_nccl_comm comms[MAX_COMMS];
static unsigned added;
static bool cut;

static struct ht_nccl_comm *comm_at(unsigned age)
{
    unsigned used = HT_LOAD(added) < MAX_COMMS ? HT_LOAD(added) : MAX_COMMS;
    return age < used ? &comms[used - 1 - age] : NULL;
}

const struct ht_nccl_comm *ht_nccl_comm_at(unsigned age)
{
    return comm_at(age);
}

bool ht_nccl_comms_are_cut(void)
{
    return HT_LOAD(cut);
}

struct ht_nccl_comm *ht_nccl_comm_add(struct ht_nccl_comm comm)
{
    unsigned index = HT_ADD(added, 1) - 1;
    uint64_t id = comm.id;

    if (index >= MAX_COMMS) {
        HT_STORE(cut, true);
        return NULL;
    }
    comm.id = 0;
    comms[index] = comm;
    HT_STORE(comms[index].id, id);
    return &comms[index];
}

/* `out` may be a variable of a function that has returned, and then holds anything. */
static void bind(const void *wanted)
{
    struct ht_nccl_comm *comm;
    void *handle;

    for (unsigned age = 0; (comm = comm_at(age)); age++) {
        if (HT_LOAD(comm->id) && !comm->handle && !comm->destroyed &&
            ht_peek((uintptr_t)comm->out, &handle, sizeof handle) && handle == wanted) {
            HT_STORE(comm->handle, handle);
            return;
        }
    }
}

static struct ht_nccl_comm *find(const void *handle)
{
    struct ht_nccl_comm *comm;
    for (unsigned age = 0; (comm = comm_at(age)); age++)
        if (HT_LOAD(comm->handle) == handle && !comm->destroyed)
            break;
    return comm;
}

/* Both queries are local. A communicator that is in use is ready for them. */
static void ask_for_place(struct ht_nccl_comm *comm, const void *function)
{
    unsigned (*get_size)(void *, int *) = ht_real_beside(function, "ncclCommCount");
    unsigned (*get_rank)(void *, int *) = ht_real_beside(function, "ncclCommUserRank");
    int size;

    if (get_size && get_rank && get_rank(comm->handle, &comm->rank) == 0 &&
        get_size(comm->handle, &size) == 0)
        HT_STORE(comm->size, size);
}

struct ht_nccl_comm *ht_nccl_comm_of(void *handle, const void *function)
{
    struct ht_nccl_comm *comm = handle ? find(handle) : NULL;

    if (handle && !comm && !HT_LOAD(cut)) {
        bind(handle);
        if (!(comm = find(handle)))
            HT_STORE(cut, true);
    }
    if (comm && !comm->size && function)
        ask_for_place(comm, function);
    return comm;
}

uint32_t *ht_nccl_messages(struct ht_nccl_comm *comm, int peer, bool receives)
{
    if (peer < 0 || peer >= comm->size)
        return NULL;
    if (!comm->messages)
        HT_STORE(comm->messages, calloc(2 * (size_t)comm->size, sizeof *comm->messages));
    if (!comm->messages)
        HT_STORE(cut, true);
    return comm->messages ? &comm->messages[receives * comm->size + peer] : NULL;
}

void ht_nccl_comms_forget(void)
{
    for (unsigned age = 0; comm_at(age); age++)
        *comm_at(age) = (struct ht_nccl_comm){0};
    added = 0;
}
