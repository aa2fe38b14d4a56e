#include "tools/hangtrap/model/model.h"

const struct ht_events *ht_events_of(const struct ht_job *job, const char *type)
{
    type = ht_intern_string(type);
    struct ht_events *events = ht_map_get(&job->events, (uintptr_t)type, 0);
    if (events)
        return events;

    uint64_t bit = HT_TYPE_BIT(type);
    events = *ht_map_at((struct ht_map *)&job->events, (uintptr_t)type, 0) = HT_NEW(struct ht_events, 1);
    for (size_t h = 0; h < job->hosts.count; h++) {
        const struct ht_host *host = job->hosts.items[h];
        for (size_t i = 0; (host->types & bit) && i < host->events.count; i++)
            if (host->events.items[i]->type == type)
                HT_PUSH(*events, host->events.items[i]);
    }
    return events;
}

const struct ht_event *ht_last_event(const struct ht_proc *process, const char *type)
{
    if (!process || !(process->types & HT_TYPE_BIT(type)))
        return NULL;
    type = ht_intern_string(type);
    for (size_t i = process->events.count; i > 0; i--)
        if (process->events.items[i - 1]->type == type)
            return process->events.items[i - 1];
    return NULL;
}

const struct ht_value *ht_definition(const struct ht_job *job, const char *type, uint64_t id)
{
    return ht_map_get(&job->definitions, (uintptr_t)ht_intern_string(type), id);
}

const struct ht_values *ht_definitions_of(const struct ht_job *job, const char *type)
{
    static const struct ht_values none;
    const struct ht_values *values =
        ht_map_get(&job->definitions_by_type, (uintptr_t)ht_intern_string(type), 0);
    return values ? values : &none;
}

double ht_seconds_between(const struct ht_event *from, const struct ht_event *to)
{
    return from->process->host == to->process->host ? to->mono - from->mono : to->wall - from->wall;
}

bool ht_exited_well(const struct ht_proc *process)
{
    return process->exit && ht_int(process->exit->record, "code", -1) == 0;
}

struct ht_thread ht_thread_from(const struct ht_value *record)
{
    return (struct ht_thread){
        .record = record,
        .call = ht_at(ht_get(record, "calls"), 0),
        .tid = (int)ht_int(record, "tid", 0),
        .main = ht_flag(record, "main"),
        .stalled = ht_flag(record, "stalled"),
        .polling = ht_flag(record, "polling"),
        .queued = ht_flag(record, "queued"),
        .moved = ht_flag(record, "moved"),
    };
}

bool ht_lacks_events(const struct ht_host *host)
{
    return host->state && !host->node && !host->events.count;
}

const char *ht_host_setting(const struct ht_host *host, const char *name)
{
    return ht_string(ht_get(host->node, "settings"), name);
}
