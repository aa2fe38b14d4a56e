#include "tools/hangtrap/model/host.h"

#include <limits.h>
#include <string.h>

#define ANY_RANK UINT64_MAX

static bool has_sound_ids(const struct ht_value *record)
{
    int64_t pid = ht_int(record, "pid", -1);
    int64_t rank = ht_int(record, "rank", ht_get(record, "rank") ? -1 : 0);
    return pid >= 0 && pid <= INT_MAX && rank >= 0 && rank < HT_RANK_LIMIT;
}

/* Pids are reused, and repeat where each rank has its own namespace, so the rank and a second `start` both
 * tell processes apart. A rank that changes is one that MPI corrected. */
static struct ht_proc *process_of(struct ht_host_log *log, const struct ht_value *record, bool starts)
{
    uint64_t pid = (uint64_t)ht_int(record, "pid", 0);
    uint64_t rank = (uint64_t)ht_int(record, "rank", -1);
    struct ht_proc *process = ht_map_get(&log->processes, pid, rank);

    if (process && !(starts && process->start))
        return process;
    process = starts ? NULL : ht_map_get(&log->processes, pid, ANY_RANK);
    if (!process) {
        process = HT_NEW(struct ht_proc, 1);
        process->pid = (int)pid;
        process->host = log->host;
        HT_PUSH(log->host->processes, process);
    }
    process->rank = (int)ht_int(record, "rank", 0);
    *ht_map_at(&log->processes, pid, rank) = process;
    *ht_map_at(&log->processes, pid, ANY_RANK) = process;
    return process;
}

static void take_size(struct ht_host_log *log, const struct ht_value *record)
{
    int64_t size = ht_int(record, "size", 0);
    if (size > log->size && size <= HT_RANK_LIMIT)
        log->size = (int)size;
}

static void take_snapshot(struct ht_proc *process, const struct ht_event *event)
{
    const struct ht_value *threads = ht_get(event->record, "threads");
    const char *round = ht_string(event->record, "round");
    size_t count = process->snapshots.count;
    struct ht_snapshot *snapshot = count ? process->snapshots.items[count - 1] : NULL;

    if (!snapshot || snapshot->round != round) {
        snapshot = HT_NEW(struct ht_snapshot, 1);
        *snapshot = (struct ht_snapshot){
            .event = event, .round = round, .reason = ht_string(event->record, "reason")};
        snapshot->threads.capacity = ht_length(threads);
        snapshot->threads.items = HT_NEW(struct ht_thread, snapshot->threads.capacity);
        HT_PUSH(process->snapshots, snapshot);
    }
    for (size_t i = 0; i < ht_length(threads); i++)
        HT_PUSH(snapshot->threads, ht_thread_from(ht_at(threads, i)));
}

static void take_sighting(struct ht_host_log *log, const struct ht_event *event)
{
    const struct ht_value *seen = ht_get(event->record, "process");
    if (!has_sound_ids(seen))
        return;
    struct ht_proc *process = process_of(log, seen, false);
    HT_PUSH(process->sightings, event);
    if (!process->death && ht_is(seen, "status", "dead"))
        process->death = event;
}

static void take_event(struct ht_host_log *log, const struct ht_value *record)
{
    const char *type = ht_string(record, "type");
    struct ht_proc *process = process_of(log, record, strcmp(type, "start") == 0);
    struct ht_event *event = HT_NEW(struct ht_event, 1);
    const struct {
        const char *type;
        const struct ht_event **first;
    } firsts[] = {{"start", &process->start},
                  {"fault", &process->fault},
                  {"signal", &process->signal},
                  {"action", &process->action}};

    *event =
        (struct ht_event){type, record, ht_number(record, "t", 0), ht_number(record, "mono", 0), process};
    HT_PUSH(process->events, event);
    process->types |= HT_TYPE_BIT(type);
    HT_PUSH(log->host->events, event);
    for (size_t i = 0; i < HT_COUNT(firsts); i++)
        if (!*firsts[i].first && strcmp(type, firsts[i].type) == 0)
            *firsts[i].first = event;
    if (event == process->start) {
        process->forked = ht_flag(record, "forked");
        take_size(log, record);
    } else if (strcmp(type, "mpi_init") == 0) {
        take_size(log, record);
    } else if (strcmp(type, "exit") == 0) {
        process->exit = event;
    } else if (strcmp(type, "snapshot") == 0) {
        take_snapshot(process, event);
    } else if (strcmp(type, "neighbour") == 0) {
        take_sighting(log, event);
    }
}

static const char *take_record(const struct ht_value *record, void *context)
{
    struct ht_host_log *log = context;
    struct ht_host *host = log->host;

    if (ht_is(record, "type", "node")) {
        host->node = host->node ? host->node : record;
    } else if (ht_is(record, "type", "state")) {
        host->state = record;
        take_size(log, record);
    } else if (!ht_get(record, "pid")) {
        if (ht_get(record, "id"))
            HT_PUSH(log->definitions, record);
    } else if (!has_sound_ids(record)) {
        return "its rank or pid is out of range";
    } else if (ht_is(record, "type", "process")) {
        process_of(log, record, false)->state = record;
    } else {
        take_event(log, record);
    }
    return NULL;
}

void ht_read_host(struct ht_host_log *log, const struct ht_host_files *files)
{
    struct ht_host *host = HT_NEW(struct ht_host, 1);

    *log = (struct ht_host_log){.host = host, .reader = {.take = take_record, .context = log}};
    if (files->events)
        ht_read_records(&log->reader, files->events);
    if (files->state)
        ht_read_records(&log->reader, files->state);
    if (host->state && files->state) {
        host->state_path = files->state;
        host->state_written = ht_written_at(files->state);
    }
    host->name = ht_string(host->node ? host->node : host->state, "host");
    if (!*host->name)
        host->name = files->name;
}
