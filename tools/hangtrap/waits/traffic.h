/* The messages that ranks have sent and asked for, as their own counts tell. */
#ifndef HT_TRAFFIC_H
#define HT_TRAFFIC_H

#include "common/tags.h"
#include "tools/hangtrap/waits/vertex.h"

/* Some sends, or some receives. Counts wrap. */
struct ht_tally {
    uint32_t count, sum; /* the sum is of ht_tag_hash */
    int tag;             /* perhaps that of all of them, which the sum then shows */
};

/* What goes from one rank to another, in one group and one bucket of tags. Receives from any rank, or with
 * any tag, are in channels of their own, to which nothing is sent. */
struct ht_channel {
    struct ht_tally sent, posted;
    uint32_t received; /* how many of the posted receives are surely complete */
    bool cancelled;    /* some send or receive was taken back, so that the counts mean nothing */
};

/* Whether each rank's counts are there, and the channels. */
struct ht_traffic;

struct ht_traffic *ht_read_traffic(const struct ht_graph *graph, const struct ht_translator *api);

/* Returns the channel of a send or receive with this envelope; `sender` and `tag` may be HT_ANY. */
struct ht_channel ht_channel_of(const struct ht_traffic *traffic, uint64_t group, int sender, int receiver,
                                int tag);

/* Returns the sum of the channels that lie within an envelope: here HT_ANY stands for all. */
struct ht_channel ht_channels_within(const struct ht_traffic *traffic, uint64_t group, int sender,
                                     int receiver, int tag);

/* Says whether a rank, or every member if it is HT_ANY, has listed all its channels in a group. */
bool ht_has_all_counts(struct ht_traffic *traffic, uint64_t group, int rank);

#endif
