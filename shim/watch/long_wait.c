#include "shim/watch/long_wait.h"

#include "shim/base/system.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/calls.h"
#include "shim/watch/sampler.h"
#include "shim/watch/snapshot.h"

#include <string.h>

static bool is_long_wait(const struct ht_watch *watch)
{
    const struct ht_call_info *info = ht_call_info(watch->last.id);

    return ht_settings.proof && watch->tid && watch->last.frame && ht_class_waits_for_peers(info->class) &&
           info->manner == HT_MANNER_CALL && ht_settings.class_timeout[info->class] &&
           ht_sampled_at() - watch->since >= HT_LONG_WAIT_MS;
}

/* It has the form of a snapshot, less the stacks. */
static void describe(struct ht_text *json, const struct ht_watch *watch)
{
    const struct ht_api *api = ht_api_of(watch->last.id);

    ht_json_object(json, NULL);
    if (api->describe_process)
        api->describe_process(json);
    ht_json_array(json, "threads");
    ht_json_object(json, NULL);
    ht_json_int(json, "tid", watch->tid);
    ht_json_open_calls(json, watch);
    ht_json_end_object(json);
    ht_json_end_array(json);
    ht_json_end_object(json);
}

void ht_long_wait_publish(void)
{
    static int64_t published_since;
    struct ht_long_wait *wait = &ht_process->wait;
    const struct ht_watch *newest = NULL;

    HT_EACH_WATCH (watch)
        if (is_long_wait(watch) && (!newest || watch->since > newest->since))
            newest = watch;
    if (newest && wait->hash && newest->since == published_since)
        return;
    if (wait->hash)
        HT_STORE(wait->hash, 0);
    if (!newest)
        return;

    struct ht_text json = ht_long_record();
    describe(&json, newest);
    if (json.overflow || json.length >= sizeof wait->json) /* the time tells it from the last one */
        HT_FORMAT(wait->json, "{\"since\":%ld}", (long)newest->since);
    else
        HT_FORMAT(wait->json, "%s", json.data);
    HT_STORE(wait->hash, ht_hash_string(HT_HASH_SEED, wait->json));
    published_since = newest->since;
}

void ht_long_waits_condemn(void)
{
    HT_EACH_WATCH (watch)
        watch->proved |= is_long_wait(watch);
}
