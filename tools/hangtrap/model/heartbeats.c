#include "tools/hangtrap/model/heartbeats.h"

static const struct ht_snapshot *snapshot_of(struct ht_proc *process)
{
    const struct ht_value *wait = ht_get(process->state, "wait");
    const struct ht_value *thread = ht_at(ht_get(wait, "threads"), 0);

    if (!wait || process->exit || process->death)
        return NULL;

    struct ht_event *event = HT_NEW(struct ht_event, 1);
    struct ht_snapshot *snapshot = HT_NEW(struct ht_snapshot, 1);
    *event = (struct ht_event){"snapshot", wait, .mono = ht_number(process->host->state, "mono", 0),
                               .process = process};
    *snapshot = (struct ht_snapshot){.event = event, .round = "", .reason = "heartbeat"};
    if (thread) {
        HT_PUSH(snapshot->threads, ht_thread_from(thread));
        snapshot->threads.items[0].main = true;
    }
    return snapshot;
}

struct ht_episode *ht_heartbeat_episode(const struct ht_job *job)
{
    struct ht_episode *episode = HT_NEW(struct ht_episode, 1);

    episode->ranks = HT_NEW(struct ht_view, (size_t)job->size);
    for (int rank = 0; rank < job->size; rank++)
        if (job->ranks[rank])
            episode->ranks[rank] =
                (struct ht_view){job->ranks[rank], .snapshot = snapshot_of(job->ranks[rank])};
    return episode;
}
