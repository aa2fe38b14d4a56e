#include "shim/api/mpi/requests.h"

#include "shim/api/mpi/library.h"
#include "shim/base/system.h"

struct ht_mpi_request ht_mpi_requests[(1 << HT_MPI_REQUEST_BITS) + HT_MPI_REQUEST_PROBES];
bool ht_mpi_requests_displaced;

struct ht_mpi_request *ht_mpi_request_claim(uint32_t key)
{
    static unsigned victims;
    struct ht_mpi_request *first = ht_mpi_request_place(key);

    for (struct ht_mpi_request *place = first; place < first + HT_MPI_REQUEST_PROBES; place++) {
        uint32_t owner = HT_LOAD(place->key);
        if (owner == key || (!owner && HT_CAS(place->key, 0, key)))
            return place;
    }

    struct ht_mpi_request *victim = first + HT_ADD(victims, 1) % HT_MPI_REQUEST_PROBES;
    HT_STORE(ht_mpi_requests_displaced, true);
    HT_STORE(victim->key, key);
    return victim;
}

bool ht_mpi_request_is_done(uint32_t handle)
{
    return handle == ht_mpi.null_request ||
           (ht_mpi.flavour == HT_MPI_MPICH ? HT_MPICH_IS_PREDEFINED(handle)
                                           : handle == ht_mpi.finished_request);
}

static struct ht_mpi_request *find(uint32_t handle)
{
    uint32_t key = ht_mpi_request_key(handle);
    struct ht_mpi_request *first = ht_mpi_request_place(key);

    for (struct ht_mpi_request *entry = first; key && entry < first + HT_MPI_REQUEST_PROBES; entry++)
        if (HT_LOAD(entry->key) == key)
            return entry;
    return NULL;
}

/* Open MPI gives a buffered send a new handle if the last one's message is still on its way. */
static void follow_new_handle(uint32_t from, uint32_t to)
{
    struct ht_mpi_request copy;

    if (!ht_mpi_request_read(from, &copy)) {
        HT_STORE(ht_mpi_uncounted, true);
        return;
    }
    copy.key = ht_mpi_request_key(to);
    *ht_mpi_request_claim(copy.key) = copy;
}

void ht_mpi_requests_started(uintptr_t address, int count, uint32_t sum)
{
    if (sum != ht_mpi_requests_sum(address, count))
        follow_new_handle(count == 1 ? sum : 0, *(const uint32_t *)address);
    for (; ht_mpi.handle_size && count > 0; count--, address += ht_mpi.handle_size) {
        struct ht_mpi_request *request = find(*(const uint32_t *)address);
        if (request)
            ht_mpi_count_messages(ht_mpi_row_of(request->id)->kind, &request->arguments, request->numbers);
        else
            HT_STORE(ht_mpi_uncounted, true);
    }
}

bool ht_mpi_request_is_unstarted(const struct ht_mpi_request *request)
{
    return ht_mpi_is_persistent(ht_mpi_row_of(request->id)->kind) && !request->numbers[HT_MPI_OUT] &&
           !request->numbers[HT_MPI_IN];
}

struct ht_mpi_channel *ht_mpi_request_channel(const struct ht_mpi_request *request,
                                              enum ht_mpi_direction direction)
{
    const struct ht_mpi_arguments *arguments = &request->arguments;
    unsigned kind = ht_mpi_row_of(request->id)->kind;

    if (!(direction == HT_MPI_OUT ? ht_mpi_sends(kind) : ht_mpi_receives(kind)) ||
        ht_mpi_request_is_unstarted(request))
        return NULL;
    if (kind == HT_MPI_EXCHANGE && direction == HT_MPI_IN)
        return ht_mpi_channel_find(
            ht_mpi_channel_key(arguments->comm, arguments->source, arguments->source_tag));
    return ht_mpi_channel_find(ht_mpi_channel_key(arguments->comm, arguments->peer, arguments->tag));
}

void ht_mpi_request_cancelled(uint32_t handle)
{
    const struct ht_mpi_request *request = find(handle);

    if (ht_mpi_request_is_done(handle))
        return;
    if (!request)
        HT_STORE(ht_mpi_uncounted, true);
    for (enum ht_mpi_direction direction = HT_MPI_OUT; request && direction <= HT_MPI_IN; direction++) {
        struct ht_mpi_channel *channel = ht_mpi_request_channel(request, direction);
        if (channel)
            HT_STORE(channel->cancelled, true);
    }
}

bool ht_mpi_request_read(uint32_t handle, struct ht_mpi_request *copy)
{
    const struct ht_mpi_request *entry = find(handle);

    if (!entry)
        return false;
    *copy = *entry;
    return copy->id != HT_CALL_NONE && HT_LOAD(entry->key) == ht_mpi_request_key(handle);
}
