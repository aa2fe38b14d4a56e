#include "shim/api/mpi/requests.h"

#include "shim/api/mpi/library.h"
#include "shim/base/system.h"

struct ht_mpi_request ht_mpi_requests[(1 << HT_MPI_REQUEST_BITS) + HT_MPI_REQUEST_PROBES];

struct ht_mpi_request *ht_mpi_request_claim(uint32_t key)
{
    static unsigned turn;
    struct ht_mpi_request *first = ht_mpi_request_place(key);

    for (struct ht_mpi_request *place = first; place < first + HT_MPI_REQUEST_PROBES; place++) {
        uint32_t owner = HT_LOAD(place->key);
        if (owner == key || (!owner && HT_CAS(place->key, 0, key)))
            return place;
    }

    struct ht_mpi_request *victim = first + HT_ADD(turn, 1) % HT_MPI_REQUEST_PROBES;
    HT_STORE(victim->key, key);
    return victim;
}

bool ht_mpi_request_is_done(uint32_t handle)
{
    return handle == ht_mpi.null_request ||
           (ht_mpi.flavour == HT_MPI_MPICH ? HT_MPICH_IS_PREDEFINED(handle)
                                           : handle == ht_mpi.finished_request);
}

bool ht_mpi_request_read(uint32_t handle, struct ht_mpi_request *copy)
{
    uint32_t key = ht_mpi_request_key(handle);
    const struct ht_mpi_request *first = ht_mpi_request_place(key);

    for (const struct ht_mpi_request *place = first; key && place < first + HT_MPI_REQUEST_PROBES; place++) {
        if (HT_LOAD(place->key) == key) {
            *copy = *place;
            return copy->id != HT_CALL_NONE && HT_LOAD(place->key) == key;
        }
    }
    return false;
}
