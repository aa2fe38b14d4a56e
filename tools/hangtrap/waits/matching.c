/* Messages with one envelope do not overtake each other, so the nth receive gets the nth send: a rank that
 * has started more of them than its peer waits in vain for the last ones. Counts only grow, so this holds
 * although the ranks were looked at one after another: whatever a rank did before the wait that we see is
 * counted. */
#include "tools/hangtrap/waits/matching.h"

#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/traffic.h"
#include "tools/hangtrap/waits/translators.h"

#define UNKNOWN INT64_MIN

/* Counts wrap, and those of two peers lie close together. */
static int64_t lead(uint32_t count, uint32_t other)
{
    return (int32_t)(count - other);
}

/* Returns how many of a tally have a tag, or UNKNOWN if it mixes tags. */
static int64_t count_with(struct ht_tally tally, int tag)
{
    if (tally.sum == tally.count * ht_tag_hash(tag))
        return tally.count;
    return tally.sum == tally.count * ht_tag_hash(tally.tag) ? 0 : UNKNOWN;
}

/* Returns how many more operations with a tag one side has started than the other, or UNKNOWN. */
static int64_t lead_with(struct ht_tally own, struct ht_tally other, int tag)
{
    int64_t ours = count_with(own, tag);
    int64_t theirs = count_with(other, tag);

    if (ours != UNKNOWN && theirs != UNKNOWN)
        return lead((uint32_t)ours, (uint32_t)theirs);
    return own.sum - other.sum == (own.count - other.count) * ht_tag_hash(tag) ? lead(own.count, other.count)
                                                                               : UNKNOWN;
}

static bool share_channel(const struct ht_operation *one, const struct ht_operation *other)
{
    return one->kind == other->kind && one->group == other->group && one->peer == other->peer &&
           one->tag % HT_TAG_BUCKETS == other->tag % HT_TAG_BUCKETS;
}

/* Says whether all that one side is ahead by is an operation and others that its rank waits for. */
static bool waits_explain_lead(const struct ht_operations *waits, const struct ht_operation *operation,
                               struct ht_tally own, struct ht_tally other)
{
    int64_t ahead = lead(own.count, other.count);

    for (const struct ht_operation *wait = waits->items; wait < waits->items + waits->count; wait++) {
        if (share_channel(wait, operation) && wait->later < ahead) {
            own.count--;
            own.sum -= ht_tag_hash(wait->tag);
        }
    }
    return operation->later < ahead && own.count == other.count && own.sum == other.sum;
}

/* One send or receive under judgement. */
struct question {
    struct ht_traffic *traffic;
    const struct ht_operations *waits; /* all those of its rank */
    const struct ht_operation *operation;
    int sender, receiver;
    bool oldest; /* it began before any rank was looked at, so all that came before it is counted */
};

/* The receives with wildcards that may have taken, or may yet take, a message with a whole envelope. */
struct rivals {
    int64_t count;
    bool from_anyone, pending, cancelled;
};

static struct rivals rivals_for(const struct question *q)
{
    const struct {
        int sender, tag;
    } envelopes[] = {{HT_ANY, q->operation->tag}, {HT_ANY, HT_ANY}, {q->sender, HT_ANY}};
    struct rivals rivals = {0};

    for (size_t i = 0; i < HT_COUNT(envelopes); i++) {
        struct ht_channel channel = ht_channel_of(q->traffic, q->operation->group, envelopes[i].sender,
                                                  q->receiver, envelopes[i].tag);
        rivals.cancelled |= channel.cancelled;
        if (count_with(channel.posted, envelopes[i].tag) == 0)
            continue;
        rivals.count += channel.posted.count;
        rivals.from_anyone |= envelopes[i].sender == HT_ANY;
        rivals.pending |= channel.received != channel.posted.count;
    }
    return rivals;
}

/* Says whether other receives have taken every message within some envelope that includes a receive's own.
 * `taken` adds those of its channel that come before it, complete or not. */
static bool all_are_taken(const struct question *q, uint32_t taken)
{
    const int senders[] = {q->sender, HT_ANY};
    const int tags[] = {q->operation->tag, HT_ANY};

    for (size_t s = 0; s < (q->oldest ? HT_COUNT(senders) : 1); s++) {
        for (size_t t = 0; t < HT_COUNT(tags); t++) {
            struct ht_channel all =
                ht_channels_within(q->traffic, q->operation->group, senders[s], q->receiver, tags[t]);
            if (!all.cancelled && lead(all.sent.count, all.received + taken) <= 0 &&
                ht_has_all_counts(q->traffic, q->operation->group, senders[s]))
                return true;
        }
    }
    return false;
}

static enum ht_match judge_receive(const struct question *q)
{
    const struct ht_operation *receive = q->operation;
    struct ht_channel own = ht_channel_of(q->traffic, receive->group, q->sender, q->receiver, receive->tag);
    struct ht_tally posted = own.posted;

    if (receive->probe) /* it needs a message beyond those that the receives take */
        posted = (struct ht_tally){posted.count + 1, posted.sum + ht_tag_hash(receive->tag), posted.tag};
    if (own.cancelled || receive->later >= posted.count)
        return HT_MAYBE_MATCHED;
    if (receive->tag != HT_ANY) {
        struct ht_channel all =
            ht_channels_within(q->traffic, receive->group, q->sender, q->receiver, receive->tag);
        int64_t ahead = lead_with(posted, all.sent, receive->tag);
        if (count_with(all.sent, receive->tag) == 0 || ahead > receive->later ||
            (ahead == UNKNOWN && waits_explain_lead(q->waits, receive, posted, all.sent)))
            return HT_UNMATCHED;

        struct rivals rivals = rivals_for(q);
        int64_t behind_it = count_with(posted, receive->tag) == posted.count ? receive->later : 0;
        if (q->sender != HT_ANY && ahead != UNKNOWN && !rivals.cancelled && ahead + rivals.count <= behind_it)
            return HT_MATCHED;
    }

    uint32_t before = posted.count - receive->later - 1;
    bool alike = count_with(posted, receive->tag) == posted.count;
    return all_are_taken(q, alike && before > own.received ? before - own.received : 0) ? HT_UNMATCHED
                                                                                        : HT_MAYBE_MATCHED;
}

static enum ht_match judge_send(const struct question *q)
{
    const struct ht_operation *send = q->operation;
    struct ht_channel own = ht_channel_of(q->traffic, send->group, q->sender, q->receiver, send->tag);
    struct rivals rivals = rivals_for(q);
    int64_t ahead = lead_with(own.sent, own.posted, send->tag);

    if (own.cancelled || rivals.cancelled || send->later >= own.sent.count)
        return HT_MAYBE_MATCHED;
    if (ahead > send->later + rivals.count)
        return HT_UNMATCHED;
    if (!rivals.count && (count_with(own.posted, send->tag) == 0 ||
                          (ahead == UNKNOWN && waits_explain_lead(q->waits, send, own.sent, own.posted))))
        return HT_UNMATCHED;
    if (ahead != UNKNOWN && ahead <= (count_with(own.sent, send->tag) == own.sent.count ? send->later : 0))
        return HT_MATCHED;

    /* The wildcards are done, and have left some message. Nothing tells whose, but this one still waits. */
    struct ht_channel all = ht_channels_within(q->traffic, send->group,
                                               rivals.from_anyone ? HT_ANY : q->sender, q->receiver, HT_ANY);
    bool left = !all.cancelled && lead(all.sent.count, all.posted.count) > 0;
    bool alone = q->waits->count == 1 && own.received == own.posted.count;
    return rivals.count && !rivals.pending && left && alone ? HT_SEEMS_UNMATCHED : HT_MAYBE_MATCHED;
}

/* Returns the first of the ranks' snapshots. */
static const struct ht_event *first_look(const struct ht_graph *graph)
{
    const struct ht_event *first = NULL;

    for (int rank = 0; rank < graph->job->size; rank++) {
        const struct ht_snapshot *snapshot = graph->episode->ranks[rank].snapshot;
        if (snapshot && (!first || ht_seconds_between(first, snapshot->event) < 0))
            first = snapshot->event;
    }
    return first;
}

static enum ht_match judge(const struct ht_graph *graph, struct ht_traffic *traffic,
                           const struct ht_event *first, int rank, const struct ht_operation *operation)
{
    const struct ht_event *look = graph->episode->ranks[rank].snapshot->event;
    bool sends = operation->kind == HT_OP_SEND;
    struct question q = {traffic,
                         &graph->vertices.items[rank].operations,
                         operation,
                         sends ? rank : operation->peer,
                         sends ? operation->peer : rank,
                         ht_number(operation->call, "seconds", 0) >= ht_seconds_between(first, look)};

    /* A rank that exited without finalizing took its messages with it, whatever it had started. */
    if (operation->peer != HT_ANY && graph->vertices.items[operation->peer].kind == HT_RANK_FINALIZING &&
        ht_exited_in_mpi(graph->episode->ranks[operation->peer].process))
        return HT_SEEMS_UNMATCHED;
    if (!ht_has_all_counts(traffic, operation->group, rank) ||
        !ht_has_all_counts(traffic, operation->group, operation->peer))
        return HT_MAYBE_MATCHED;
    return sends ? judge_send(&q) : judge_receive(&q);
}

/* All that a log without counts shows: a send and a receive that fit, and are both waited for. */
static void match_waits(const struct ht_graph *graph, int rank, struct ht_operation *send)
{
    const struct ht_operations *other = &graph->vertices.items[send->peer].operations;

    for (size_t i = 0; i < other->count; i++)
        if (ht_would_match(&other->items[i], rank, send))
            send->match = other->items[i].match = HT_MATCHED;
}

/* Nothing tells in which order threads began their blocking calls, so each may be later than the others. */
static void allow_for_threads(const struct ht_operations *own, struct ht_operation *operation)
{
    for (const struct ht_operation *other = own->items; other < own->items + own->count; other++)
        operation->later += other->thread != operation->thread && !other->request && !other->probe &&
                            !operation->probe && share_channel(other, operation);
}

static void match_api(struct ht_graph *graph, const struct ht_translator *api)
{
    const struct ht_event *first = first_look(graph);
    struct ht_traffic *traffic = NULL;

    for (int rank = 0; rank < graph->job->size; rank++) {
        struct ht_operations *own = &graph->vertices.items[rank].operations;
        bool counted = own->count && api->counts_traffic(graph->episode->ranks[rank].process);

        for (size_t i = 0; i < own->count; i++) {
            struct ht_operation *operation = &own->items[i];
            if (operation->api != api || !ht_is_message(operation))
                continue;
            if (counted) {
                traffic = traffic ? traffic : ht_read_traffic(graph, api);
                allow_for_threads(own, operation);
                operation->match = judge(graph, traffic, first, rank, operation);
            } else if (operation->kind == HT_OP_SEND) {
                match_waits(graph, rank, operation);
            }
        }
    }
}

void ht_match_messages(struct ht_graph *graph)
{
    for (const struct ht_translator *const *api = ht_translators; *api; api++)
        if (!(*api)->add_queued)
            match_api(graph, *api);
}
