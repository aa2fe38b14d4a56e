#include "tools/hangtrap/model/pairing.h"

#include "tools/hangtrap/base/strings.h"

struct pair {
    const char *name;
    struct ht_host_log *log;
    const struct ht_host_state *state;
    const struct ht_host_reading *log_source, *state_source;
};

struct pairs {
    HT_LIST(struct pair *) list;
    struct ht_map by_name;
    const char *job;
    struct ht_strings *skipped;
};

static const char *file_of(const struct ht_host_reading *reading)
{
    return ht_base_name(reading->files->events ? reading->files->events : reading->files->state);
}

/* Lines that lack their first one belong to the host that the file beside them names, or their own file. */
static const char *host_name(const struct ht_host_reading *reading, const struct ht_value *first)
{
    const char *name = ht_string(first, "host");
    if (!*name && reading->logs.count == 1)
        name = ht_string(reading->logs.items[0]->host->node, "host");
    if (!*name && reading->states.count == 1)
        name = ht_string(reading->states.items[0]->first, "host");
    return *name ? name : ht_intern_string(reading->files->name);
}

/* Returns NULL for a part of another job. */
static struct pair *pair_for(struct pairs *pairs, const struct ht_host_reading *reading,
                             const struct ht_value *first)
{
    const char *name = host_name(reading, first), *job = ht_string(first, "job");

    pairs->job = pairs->job || !*job ? pairs->job : job;
    if (*job && job != pairs->job) {
        HT_PUSH(*pairs->skipped, ht_sprintf("%s: the %s of %s, which belongs to job %s", file_of(reading),
                                            ht_is(first, "type", "node") ? "log" : "state", name, job));
        return NULL;
    }
    struct pair **pair = (struct pair **)ht_map_at(&pairs->by_name, (uintptr_t)name, 0);
    if (!*pair) {
        *pair = HT_NEW(struct pair, 1);
        (*pair)->name = name;
        HT_PUSH(pairs->list, *pair);
    }
    return *pair;
}

/* Of two copies, the longer is the later. */
static void add_log(struct pairs *pairs, const struct ht_host_reading *reading, struct ht_host_log *log)
{
    struct pair *pair = pair_for(pairs, reading, log->host->node);
    if (!pair)
        return;
    bool better = !pair->log || log->host->events.count > pair->log->host->events.count;
    if (pair->log)
        HT_PUSH(*pairs->skipped, ht_sprintf("%s: a second log of %s",
                                            file_of(better ? pair->log_source : reading), pair->name));
    if (better) {
        pair->log = log;
        pair->log_source = reading;
    }
}

static void add_state(struct pairs *pairs, const struct ht_host_reading *reading,
                      const struct ht_host_state *state)
{
    struct pair *pair = pair_for(pairs, reading, state->first);
    if (pair &&
        (!pair->state || ht_number(state->first, "mono", 0) >= ht_number(pair->state->first, "mono", 0))) {
        pair->state = state;
        pair->state_source = reading;
    }
}

static struct ht_host_log *join(const struct pair *pair)
{
    struct ht_host_log *log = pair->log ? pair->log : ht_new_host_log();

    log->host->name = pair->name;
    if (pair->state)
        ht_apply_state(log, pair->state);
    if (log->host->state && pair->state_source->state_written > 0) {
        log->host->state_path = pair->state_source->files->state;
        log->host->state_written = pair->state_source->state_written;
    }
    return log;
}

struct ht_host_logs ht_pair_hosts(const struct ht_host_reading *readings, size_t count,
                                  struct ht_strings *skipped)
{
    struct pairs pairs = {.skipped = skipped};
    struct ht_host_logs logs = {0};

    for (const struct ht_host_reading *reading = readings; reading < readings + count; reading++) {
        for (size_t i = 0; i < reading->logs.count; i++)
            add_log(&pairs, reading, reading->logs.items[i]);
        for (size_t i = 0; i < reading->states.count; i++)
            add_state(&pairs, reading, reading->states.items[i]);
    }
    for (size_t i = 0; i < pairs.list.count; i++)
        HT_PUSH(logs, join(pairs.list.items[i]));
    return logs;
}
