#include "shim/api/mpi/summary.h"

#include "shim/api/mpi/comms.h"
#include "shim/api/mpi/history.h"
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/locks.h"
#include "shim/api/mpi/requests.h"
#include "shim/base/json.h"

#include <string.h>

enum { SNAPSHOT_BYTES = 24000 };

static void add_history(struct ht_text *json, const struct ht_mpi_comm *entry, const struct ht_mpi_comm *comm,
                        uint32_t depth)
{
    char key[20], buffer[HT_MPI_HISTORY * 48];
    struct ht_text text = HT_TEXT(buffer);
    uint32_t begun = comm->next - 1;

    if (HT_LOAD(entry->next) != comm->next)
        depth = 0; /* the copy may mix old entries with those that have replaced them */
    ht_text_int(&text, begun);
    for (uint32_t age = 0; age < depth; age++) {
        unsigned index = (begun - age) % HT_MPI_HISTORY, id = comm->ids[index];
        if (!ht_mpi_is_numbered(ht_mpi_row_of(id)->kind))
            break;
        ht_text_format(&text, " %s", ht_call_info(id)->name + strlen("MPI_"));

        int root = ht_mpi_row_of(id)->peer ? ht_mpi_peer_of(comm, comm->roots[index]) : HT_MPI_NOBODY;
        if (root >= 0)
            ht_text_format(&text, ":%d", root);
    }
    ht_json_string(json, HT_FORMAT(key, "%lx", comm->id), buffer);
}

/* Lists communicators of several members until the room is used up. Returns false if some did not fit. */
static bool add_histories(struct ht_text *json, size_t limit, uint32_t depth, bool freed_too)
{
    const struct ht_mpi_comm *world = ht_mpi_comm_place((uint32_t)ht_mpi.world);
    struct ht_mpi_comm comm;

    if (ht_mpi_comm_read(world, &comm))
        add_history(json, world, &comm, HT_MPI_HISTORY - 1);
    for (const struct ht_mpi_comm *entry = ht_mpi_comms; entry < ht_mpi_comms + ht_mpi_comms_used();
         entry++) {
        if (entry == world || !ht_mpi_comm_read(entry, &comm) || (comm.freed && !freed_too) ||
            (comm.local == comm.peers && comm.local->size == 1))
            continue;

        size_t before = json->length;
        add_history(json, entry, &comm, depth);
        if (json->length > limit) {
            ht_json_rewind(json, before);
            return false;
        }
    }
    return true;
}

static void add_collectives(struct ht_text *json, size_t limit)
{
    /* The oldest entry of a history is left out: a collective that is just beginning overwrites it. */
    static const struct {
        uint32_t depth;
        bool freed_too;
    } attempts[] = {{HT_MPI_HISTORY - 1, true}, {HT_MPI_HISTORY - 1, false}, {1, false}, {0, false}};

    ht_json_object(json, "collectives");
    if (json->overflow)
        return;

    size_t start = json->length;
    for (size_t i = 0; i < HT_COUNT(attempts); i++) {
        ht_json_rewind(json, start);
        if (add_histories(json, limit, attempts[i].depth, attempts[i].freed_too))
            break;
    }
    ht_json_end_object(json);
}

/* Nothing marks a request as complete, so any receive that is still in the table may be pending. */
static void count_pending(uint16_t pending[HT_MPI_CHANNELS])
{
    for (const struct ht_mpi_request *request = ht_mpi_requests;
         request < ht_mpi_requests + HT_COUNT(ht_mpi_requests); request++) {
        const struct ht_mpi_channel *channel = ht_mpi_request_channel(request, HT_MPI_IN);
        if (channel)
            pending[channel - ht_mpi_channels]++;
    }
}

static void add_channel(struct ht_text *json, const struct ht_mpi_channel *channel, int peer, long pending)
{
    const __typeof__(*channel->tallies) out = channel->tallies[HT_MPI_OUT], in = channel->tallies[HT_MPI_IN];
    uint32_t hash = ht_tag_hash(channel->tag);
    bool mixed = out.sum != out.count * hash || in.sum != in.count * hash;

    if (HT_LOAD(ht_mpi_requests_displaced))
        pending = in.count;
    ht_text_format(json, "%d:%d", peer, channel->tag);
    if (channel->cancelled)
        return;
    ht_text_format(json, ":%ld:%ld", (long)out.count, (long)in.count);
    if (pending || mixed)
        ht_text_format(json, ":%ld", pending);
    if (mixed)
        ht_text_format(json, ":%ld:%ld", (long)out.sum, (long)in.sum);
}

/* Writes nothing for a communicator that has no channels. */
static void add_channels(struct ht_text *json, const struct ht_mpi_comm *comm, const uint16_t *pending)
{
    bool any = false;
    char key[20];

    for (size_t i = 0; i < HT_MPI_CHANNELS && !json->overflow; i++) {
        uint64_t found = HT_LOAD(ht_mpi_channels[i].key);
        int peer = found && ht_mpi_channel_comm(found) == comm->handle
                       ? ht_mpi_peer_of(comm, ht_mpi_channel_peer(found))
                       : HT_MPI_NOBODY;
        if (peer == HT_MPI_NOBODY)
            continue;
        if (!any)
            ht_json_string(json, HT_FORMAT(key, "%lx", comm->id), "");
        if (json->overflow)
            return;
        ht_json_rewind(json, json->length - 1); /* into the string, which is too long to build elsewhere */
        ht_text_add(json, any ? " " : "");
        add_channel(json, &ht_mpi_channels[i], peer, pending[i]);
        ht_text_add(json, "\"");
        any = true;
    }
}

/* A communicator is listed with all its channels, or not at all. */
static void add_traffic(struct ht_text *json, size_t limit)
{
    uint16_t pending[HT_MPI_CHANNELS] = {0};
    struct ht_mpi_comm comm;
    bool cut = false;

    count_pending(pending);
    ht_json_object(json, "traffic");
    for (unsigned i = 0; i < ht_mpi_comms_used() && !json->overflow; i++) {
        size_t before = json->length;
        if (ht_mpi_comm_read(&ht_mpi_comms[i], &comm))
            add_channels(json, &comm, pending);
        if (json->length > limit || json->overflow) {
            ht_json_rewind(json, before);
            cut = true;
        }
    }
    ht_json_end_object(json);
    if (cut)
        ht_json_bool(json, "traffic_cut", true);
}

void ht_mpi_json_summary(struct ht_text *json, size_t room)
{
    size_t start = json->length;

    if (HT_LOAD(ht_mpi.flavour) == HT_MPI_UNKNOWN || HT_LOAD(ht_mpi_lost_track))
        return;
    add_collectives(json, start + room / 3);
    if (!HT_LOAD(ht_mpi_uncounted))
        add_traffic(json, start + room);
}

void ht_mpi_describe_process(struct ht_text *json)
{
    ht_mpi_json_summary(json, SNAPSHOT_BYTES);
}

void ht_mpi_describe_snapshot(struct ht_text *json)
{
    if (HT_LOAD(ht_mpi.flavour) == HT_MPI_UNKNOWN || HT_LOAD(ht_mpi_lost_track))
        return;
    ht_mpi_json_history(json);
    ht_mpi_json_locks(json);
}
