/* The shim sends no messages, so each member works out a communicator's id from what all of them know: the
 * parent's id, the number of the collective that made it, and its members. */
#include "shim/api/mpi/comms.h"

#include "shim/api/mpi/channels.h"
#include "shim/api/mpi/library.h"
#include "shim/base/system.h"

#include <errno.h>
#include <pthread.h>

struct ht_mpi_comm ht_mpi_comms[HT_MPI_COMMS], *ht_mpi_comm_index[HT_MPI_COMMS];
bool ht_mpi_lost_track;
static unsigned filled; /* places, and so entries beside the empty one */

/* Held only to change the tables of this file, never across a call into MPI. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return ht_hash(hash, &value, sizeof value);
}

/* The same from either side of an intercommunicator. */
static uint64_t members_hash(const struct ht_mpi_comm *comm)
{
    return comm->local->hash + comm->peers->hash;
}

/* Returns the handle's own entry, else the first near its place that holds no live communicator, else NULL.
 */
static struct ht_mpi_comm *entry_for(uint32_t handle)
{
    struct ht_mpi_comm *own = ht_mpi_comm_place(handle);
    struct ht_mpi_comm **first = &ht_mpi_comm_index[ht_mpi_hash(handle, HT_MPI_COMM_BITS)];

    if (own != ht_mpi_comms)
        return own;
    for (struct ht_mpi_comm **place = first; place < first + HT_MPI_COMM_PROBES; place++) {
        if (!*place)
            HT_STORE(*place, &ht_mpi_comms[HT_ADD(filled, 1)]);
        if (!(*place)->id || (*place)->freed)
            return *place;
    }
    return NULL;
}

static void enter(uint32_t handle, struct ht_mpi_comm comm)
{
    uint64_t id = comm.local && comm.peers ? comm.id : 0;

    ht_mpi_channels_reset(handle);
    pthread_mutex_lock(&lock);
    struct ht_mpi_comm *entry = handle ? entry_for(handle) : NULL;
    if (entry) {
        HT_SWAP(entry->id, 0);
        comm.id = 0;
        comm.next = 1;
        comm.rank = id ? ht_mpi_member_rank(comm.local, ht_mpi.rank) : -1;
        comm.handle = handle;
        *entry = comm;
        HT_STORE(entry->id, id);
    }
    pthread_mutex_unlock(&lock);
}

/* For a communicator whose members share no numbered collective: they do agree on how often they have made
 * one with these members and this tag. Returns 0 when there is no room left to count. */
static uint64_t id_by_occurrence(const struct ht_mpi_comm *comm, int tag)
{
    static struct {
        uint64_t key, count;
    } seen[256];
    uint64_t key = mix(members_hash(comm), (uint64_t)tag), id = 0;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < HT_COUNT(seen) && !id; i++) {
        if (seen[i].key == key || !seen[i].count) {
            seen[i].key = key;
            id = mix(key, ++seen[i].count);
        }
    }
    pthread_mutex_unlock(&lock);
    return id;
}

static struct ht_mpi_comm identify(const struct ht_call *call, enum ht_mpi_kind kind, uintptr_t handle)
{
    const struct ht_mpi_arguments *arguments = (const struct ht_mpi_arguments *)call->arg;
    struct ht_mpi_comm comm = {.made_by = (uint16_t)call->id}, parent = {0};
    bool inherits = kind == HT_MPI_DUP || kind == HT_MPI_CREATE;
    int inter = 0;

    if (kind == HT_MPI_FOREIGN)
        return comm;
    if (inherits && (!ht_mpi_comm_read(ht_mpi_comm_place(arguments->comm), &parent) || parent.freed))
        return comm;

    /* MPI_Comm_idup's result may not be queried yet, and need not be. */
    if (kind == HT_MPI_DUP) {
        comm.local = parent.local;
        comm.peers = parent.peers;
    } else if (ht_mpi.comm_test_inter(handle, &inter) == HT_MPI_SUCCESS) {
        comm.local = ht_mpi_members_of(handle, false);
        comm.peers = inter ? ht_mpi_members_of(handle, true) : comm.local;
    }
    if (comm.local && comm.peers)
        comm.id = inherits ? mix(mix(members_hash(&comm), parent.id), arguments->number)
                           : id_by_occurrence(&comm, kind == HT_MPI_SUBSET ? arguments->tag : -1);
    return comm;
}

unsigned ht_mpi_comms_used(void)
{
    return 1 + HT_LOAD(filled);
}

void ht_mpi_comms_start(void)
{
    const struct ht_mpi_members *all = ht_mpi_members_from(0, ht_mpi.size);
    const struct ht_mpi_members *one = ht_mpi_members_from(ht_mpi.rank, 1);
    uint64_t self_id = mix(HT_HASH_SEED, (uint64_t)ht_mpi.rank);

    enter((uint32_t)ht_mpi.world, (struct ht_mpi_comm){.id = HT_MPI_WORLD_ID, .local = all, .peers = all});
    enter((uint32_t)ht_mpi.self,
          (struct ht_mpi_comm){.id = self_id, .local = one, .peers = one, .made_by = HT_CALL_MPI_Init});
}

void ht_mpi_comm_made(const struct ht_call *call, enum ht_mpi_kind kind, uintptr_t address)
{
    if (ht_mpi.flavour == HT_MPI_UNKNOWN || ht_mpi_handle_at(address) == ht_mpi.null_comm)
        return;

    int saved = errno;
    uintptr_t handle = ht_mpi_handle_at(address);
    enter((uint32_t)handle, identify(call, kind, handle));
    errno = saved;
}

void ht_mpi_comm_freed(uint32_t handle)
{
    pthread_mutex_lock(&lock);
    ht_mpi_comm_place(handle)->freed = true;
    pthread_mutex_unlock(&lock);
}

int ht_mpi_peer_of(const struct ht_mpi_comm *comm, int rank)
{
    if (rank == ht_mpi.any_source)
        return HT_MPI_ANYONE;
    if (rank == ht_mpi.root)
        return ht_mpi.rank;
    rank = ht_mpi_world_rank(comm->peers, rank);
    return rank < 0 ? HT_MPI_NOBODY : rank;
}

bool ht_mpi_comm_read(const struct ht_mpi_comm *entry, struct ht_mpi_comm *copy)
{
    uint64_t id = HT_LOAD(entry->id);

    *copy = *entry;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return id && HT_LOAD(entry->id) == id;
}
