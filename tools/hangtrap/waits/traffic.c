#include "tools/hangtrap/waits/traffic.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ANY_BUCKET = HT_TAG_BUCKETS, MOST_FIELDS = 7 };

/* What comes to one rank in one group. */
struct inbox {
    struct ht_channel by_bucket[ANY_BUCKET + 1]; /* from all senders together */
};

struct group {
    const char *key;
    enum { UNASKED, ALL_COUNTED, SOME_UNCOUNTED } members;
};

struct ht_traffic {
    const struct ht_graph *graph;
    const struct ht_translator *api;
    struct ht_map inboxes, channels, groups;
    bool *damaged; /* by rank */
};

static int bucket_of(int tag)
{
    return tag < 0 ? ANY_BUCKET : tag % HT_TAG_BUCKETS;
}

static uint64_t channel_key(int sender, int bucket)
{
    return (uint64_t)(uint32_t)sender << 8 | (uint64_t)bucket;
}

static void *find_or_add(struct ht_map *map, uint64_t key1, uint64_t key2, size_t size)
{
    void **value = ht_map_at(map, key1, key2);
    if (!*value)
        *value = ht_alloc(1, size);
    return *value;
}

static void add_tally(struct ht_tally *total, struct ht_tally part)
{
    *total = (struct ht_tally){total->count + part.count, total->sum + part.sum,
                               total->count ? total->tag : part.tag};
}

static void add_channel(struct ht_channel *total, const struct ht_channel *part)
{
    if (!part)
        return;
    add_tally(&total->sent, part->sent);
    add_tally(&total->posted, part->posted);
    total->received += part->received;
    total->cancelled |= part->cancelled;
}

static void enter(struct ht_traffic *traffic, uint64_t group, int sender, int receiver, int tag,
                  struct ht_channel part)
{
    if (!part.sent.count && !part.posted.count && !part.cancelled)
        return;

    struct inbox *inbox = find_or_add(&traffic->inboxes, group, (uint64_t)receiver, sizeof *inbox);
    add_channel(&inbox->by_bucket[bucket_of(tag)], &part);
    add_channel(
        find_or_add(&traffic->channels, (uintptr_t)inbox, channel_key(sender, bucket_of(tag)), sizeof part),
        &part);
}

/* The shim counts a blocking call only when it returns. */
static void enter_open_calls(struct ht_traffic *traffic, int rank)
{
    const struct ht_operations *operations = &traffic->graph->vertices.items[rank].operations;

    for (size_t i = 0; i < operations->count; i++) {
        const struct ht_operation *open = &operations->items[i];
        struct ht_tally one = {1, ht_tag_hash(open->tag), open->tag};

        if (open->api != traffic->api || open->request || open->probe)
            continue;
        if (open->kind == HT_OP_SEND)
            enter(traffic, open->group, rank, open->peer, open->tag, (struct ht_channel){.sent = one});
        if (open->kind == HT_OP_RECEIVE)
            enter(traffic, open->group, open->peer, rank, open->tag, (struct ht_channel){.posted = one});
    }
}

/* Reads PEER:TAG:SENT:POSTED[:PENDING[:SUM:SUM]], or PEER:TAG after a cancellation. Returns the rest of the
 * text, or NULL if it is damaged. */
static const char *read_channel(struct ht_traffic *traffic, int rank, uint64_t group, const char *text)
{
    int64_t fields[MOST_FIELDS] = {0};
    size_t count = 0;
    char *end;

    do {
        fields[count++] = strtoll(text, &end, 10);
        if (end == text)
            return NULL;
        text = end + (*end != '\0');
    } while (*end == ':' && count < MOST_FIELDS);
    if ((*end && *end != ' ') || fields[0] < HT_ANY || fields[0] >= traffic->graph->job->size)
        return NULL;

    int peer = (int)fields[0];
    int tag = (int)fields[1];
    struct ht_tally sent = {(uint32_t)fields[2], (uint32_t)fields[5], tag};
    struct ht_tally posted = {(uint32_t)fields[3], (uint32_t)fields[6], tag};
    uint32_t pending = (uint32_t)fields[4];
    bool cancelled = count < 4;

    if (count < MOST_FIELDS) {
        sent.sum = sent.count * ht_tag_hash(tag);
        posted.sum = posted.count * ht_tag_hash(tag);
    }
    if (peer != HT_ANY && tag >= 0)
        enter(traffic, group, rank, peer, tag, (struct ht_channel){.sent = sent, .cancelled = cancelled});
    enter(traffic, group, peer, rank, tag,
          (struct ht_channel){.posted = posted,
                              .received = pending < posted.count ? posted.count - pending : 0,
                              .cancelled = cancelled});
    return text;
}

struct ht_traffic *ht_read_traffic(const struct ht_graph *graph, const struct ht_translator *api)
{
    struct ht_traffic *traffic = HT_NEW(struct ht_traffic, 1);

    *traffic = (struct ht_traffic){.graph = graph, .api = api};
    traffic->damaged = HT_NEW(bool, (size_t)graph->job->size);
    for (int rank = 0; rank < graph->job->size; rank++) {
        const struct ht_value *groups = ht_get(graph->vertices.items[rank].counts, api->traffic_key);
        for (size_t i = 0; i < ht_length(groups); i++) {
            uint64_t group = strtoull(ht_key_at(groups, i), NULL, 16);
            const char *text = ht_string(ht_at(groups, i), NULL);
            while (text && *text)
                text = read_channel(traffic, rank, group, text);
            traffic->damaged[rank] |= !text;
        }
        enter_open_calls(traffic, rank);
    }
    return traffic;
}

struct ht_channel ht_channel_of(const struct ht_traffic *traffic, uint64_t group, int sender, int receiver,
                                int tag)
{
    const struct inbox *inbox = ht_map_get(&traffic->inboxes, group, (uint64_t)receiver);
    const struct ht_channel *channel =
        ht_map_get(&traffic->channels, (uintptr_t)inbox, channel_key(sender, bucket_of(tag)));
    return channel ? *channel : (struct ht_channel){0};
}

struct ht_channel ht_channels_within(const struct ht_traffic *traffic, uint64_t group, int sender,
                                     int receiver, int tag)
{
    const struct inbox *inbox = ht_map_get(&traffic->inboxes, group, (uint64_t)receiver);
    struct ht_channel total = {0};

    for (int bucket = tag < 0 ? 0 : bucket_of(tag); inbox && bucket <= bucket_of(tag); bucket++)
        add_channel(&total, sender == HT_ANY ? &inbox->by_bucket[bucket]
                                             : ht_map_get(&traffic->channels, (uintptr_t)inbox,
                                                          channel_key(sender, bucket)));
    return total;
}

static bool waits_on(const struct ht_vertex *vertex, uint64_t id)
{
    for (size_t i = 0; i < vertex->operations.count; i++)
        if (vertex->operations.items[i].group == id)
            return true;
    return false;
}

/* A group is not listed if it has no channels, but also if the rank has forgotten it. */
static bool has_listed(const struct ht_traffic *traffic, uint64_t id, const char *key, int rank)
{
    const struct ht_vertex *vertex = &traffic->graph->vertices.items[rank];
    const struct ht_value *groups = ht_get(vertex->counts, traffic->api->traffic_key);

    if (!groups || traffic->damaged[rank])
        return false;
    if (ht_get(groups, key))
        return true;
    return !ht_flag(vertex->counts, "traffic_cut") &&
           (ht_get(ht_get(vertex->counts, traffic->api->collectives_key), key) || waits_on(vertex, id));
}

bool ht_has_all_counts(struct ht_traffic *traffic, uint64_t id, int rank)
{
    struct group *group = find_or_add(&traffic->groups, id, 0, sizeof *group);

    if (!group->key)
        group->key = ht_sprintf("%" PRIx64, id);
    if (rank != HT_ANY)
        return has_listed(traffic, id, group->key, rank);
    if (group->members == UNASKED) {
        struct ht_members members = ht_members_of(traffic->graph->job, id);
        group->members = members.count ? ALL_COUNTED : SOME_UNCOUNTED;
        for (size_t i = 0; i < members.count; i++)
            if (!has_listed(traffic, id, group->key, members.items[i]))
                group->members = SOME_UNCOUNTED;
    }
    return group->members == ALL_COUNTED;
}
