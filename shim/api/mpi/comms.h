/* What the shim knows about each communicator. The inline function is hot path. */
#ifndef HT_MPI_COMMS_H
#define HT_MPI_COMMS_H

#include "shim/api/mpi/calls.h"
#include "shim/api/mpi/members.h"

#pragma GCC visibility push(hidden)

enum {
    HT_MPI_COMM_BITS = 10,
    HT_MPI_COMM_PROBES = 16,
    HT_MPI_COMMS = (1 << HT_MPI_COMM_BITS) + HT_MPI_COMM_PROBES,
    HT_MPI_HISTORY = 8, /* a power of two */
    HT_MPI_WORLD_ID = 1,
};

struct ht_mpi_comm {
    uint32_t next, handle;        /* `next` numbers its collectives; both lie as in struct ht_mpi_arguments */
    uint32_t ids[HT_MPI_HISTORY]; /* of the last collectives, by number */
    int32_t roots[HT_MPI_HISTORY];      /* of those that have one */
    uint32_t datatypes[HT_MPI_HISTORY]; /* and of those that have these */
    int64_t counts[HT_MPI_HISTORY];
    int32_t rank; /* of this process among `local` */
    uint64_t id;  /* 0 if nothing is known */
    const struct ht_mpi_members *local;
    const struct ht_mpi_members *peers; /* the remote group of an intercommunicator, else `local` */
    uint16_t made_by;
    bool freed;
};

/* Set once a call has gone by unrecorded, after which counts and requests cannot be trusted. */
extern bool ht_mpi_lost_track;

/* Handed out in order, so that few communicators touch few pages. The first stays empty. */
extern struct ht_mpi_comm ht_mpi_comms[HT_MPI_COMMS];

/* Open addressing with no wrapping. A place is never emptied, and the last is never filled. */
extern struct ht_mpi_comm *ht_mpi_comm_index[HT_MPI_COMMS];

/* Returns a handle's entry, or else the empty one. It calls nothing, so a wrapper's arguments stay in their
 * registers. */
static inline __attribute__((always_inline)) struct ht_mpi_comm *ht_mpi_comm_place(uint32_t handle)
{
    for (size_t index = ht_mpi_hash(handle, HT_MPI_COMM_BITS);; index++) {
        struct ht_mpi_comm *comm = __atomic_load_n(&ht_mpi_comm_index[index], __ATOMIC_RELAXED);
        if (!comm)
            return ht_mpi_comms;
        if (__builtin_expect(comm->handle == handle, 1))
            return comm;
    }
}

/* Any context. Returns how many of ht_mpi_comms are handed out. */
unsigned ht_mpi_comms_used(void);

/* Slow path, after MPI_Init. Enters MPI_COMM_WORLD and MPI_COMM_SELF. */
void ht_mpi_comms_start(void);

/* Slow path; errno is kept. Enters the communicator that a successful call has stored at `address`. */
void ht_mpi_comm_made(const struct ht_call *call, enum ht_mpi_kind kind, uintptr_t address);

/* Slow path. The entry stays until its place is needed, since requests may outlive their communicator. */
void ht_mpi_comm_freed(uint32_t handle);

/* Any context. Returns a peer or root as a world rank, or as one of these. */
enum { HT_MPI_ANYONE = -1, HT_MPI_NOBODY = -2 };
int ht_mpi_peer_of(const struct ht_mpi_comm *comm, int rank);

/* Any context. Copies an entry; returns false if it is empty or is being replaced. */
bool ht_mpi_comm_read(const struct ht_mpi_comm *entry, struct ht_mpi_comm *copy);

#pragma GCC visibility pop
#endif
