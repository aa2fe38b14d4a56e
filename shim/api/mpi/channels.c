#include "shim/api/mpi/channels.h"

struct ht_mpi_channel ht_mpi_channels[HT_MPI_CHANNELS];
bool ht_mpi_concurrent, ht_mpi_uncounted;

struct ht_mpi_channel *ht_mpi_channel_find(uint64_t key)
{
    struct ht_mpi_channel *home = ht_mpi_channel_home(key);

    for (struct ht_mpi_channel *channel = home; channel < home + HT_MPI_CHANNEL_PROBES; channel++)
        if (HT_LOAD(channel->key) == key)
            return channel;
    return NULL;
}

static struct ht_mpi_channel *claim(uint64_t key, int32_t tag)
{
    struct ht_mpi_channel *home = ht_mpi_channel_home(key);

    for (struct ht_mpi_channel *channel = home; channel < home + HT_MPI_CHANNEL_PROBES; channel++) {
        if (!HT_LOAD(channel->key) && HT_CAS(channel->key, 0, key))
            HT_STORE(channel->tag, tag);
        if (HT_LOAD(channel->key) == key)
            return channel;
    }
    return NULL;
}

uint32_t ht_mpi_count_slowly(enum ht_mpi_direction direction, uint64_t key, int32_t tag)
{
    struct ht_mpi_channel *channel = ht_mpi_channel_find(key);

    if (!channel && !HT_LOAD(ht_mpi_uncounted))
        channel = claim(key, tag);
    if (!channel) {
        if (!HT_LOAD(ht_mpi_uncounted))
            HT_STORE(ht_mpi_uncounted, true);
        return 1;
    }
    HT_ADD(channel->tallies[direction].sum, ht_tag_hash(tag));
    return HT_ADD(channel->tallies[direction].count, 1);
}

void ht_mpi_channels_reset(uint32_t comm)
{
    for (struct ht_mpi_channel *channel = ht_mpi_channels; channel < ht_mpi_channels + HT_MPI_CHANNELS;
         channel++) {
        uint64_t key = HT_LOAD(channel->key);
        if (key && ht_mpi_channel_comm(key) == comm) {
            channel->tallies[HT_MPI_OUT] = channel->tallies[HT_MPI_IN] =
                (__typeof__(*channel->tallies)){0, 0};
            channel->cancelled = false;
            HT_STORE(channel->key, 0);
        }
    }
}
