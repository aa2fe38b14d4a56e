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
    struct ht_proc *latest = ht_map_get(&log->processes, pid, ANY_RANK);
    struct ht_proc *process =
        latest && (uint64_t)latest->rank == rank ? latest : ht_map_get(&log->processes, pid, rank);

    if (process && !(starts && process->start))
        return process;
    if (latest)
        *ht_map_at(&log->processes, pid, (uint64_t)latest->rank) = latest;
    process = starts ? NULL : latest;
    if (!process) {
        process = HT_NEW(struct ht_proc, 1);
        process->pid = (int)pid;
        process->host = log->host;
        HT_PUSH(log->host->processes, process);
    }
    process->rank = (int)ht_int(record, "rank", 0);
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

/* Without these keys, many records of different ranks are equal, and stored once. */
static const struct ht_value *keep_event(const struct ht_value *record)
{
    return ht_keep(record, (const char *const[]){"v", "t", "mono", "pid", "rank", NULL});
}

static void take_event(struct ht_host_reading *reading, struct ht_host_log *log,
                       const struct ht_value *record)
{
    const char *type = ht_string(record, "type");
    struct ht_proc *process = process_of(log, record, strcmp(type, "start") == 0);
    bool setup = strcmp(type, "setup") == 0;

    process->facts = setup ? ht_hex(record, "facts") : process->facts;
    if (setup && process->setup) { /* only the last one holds */
        process->setup->record = keep_event(record);
        return;
    }
    struct ht_event *event = HT_NEW(struct ht_event, 1);
    const struct {
        const char *type;
        const struct ht_event **first;
    } firsts[] = {{"start", &process->start},
                  {"fault", &process->fault},
                  {"signal", &process->signal},
                  {"action", &process->action}};

    *event = (struct ht_event){type, NULL, ht_number(record, "t", 0), ht_number(record, "mono", 0), process};
    record = event->record = keep_event(record);
    process->events.capacity++;
    log->host->events.capacity++;
    process->types |= HT_TYPE_BIT(type);
    log->host->types |= process->types;
    HT_PUSH(*reading->events, event);
    for (size_t i = 0; i < HT_COUNT(firsts); i++)
        if (!*firsts[i].first && strcmp(type, firsts[i].type) == 0)
            *firsts[i].first = event;
    if (event == process->start) {
        process->forked = ht_flag(record, "forked");
        take_size(log, record);
    } else if (strcmp(type, "mpi_init") == 0) {
        take_size(log, record);
    } else if (setup) {
        process->setup = event;
    } else if (strcmp(type, "exit") == 0) {
        process->exit = event;
    } else if (strcmp(type, "snapshot") == 0) {
        take_snapshot(process, event);
    } else if (strcmp(type, "neighbour") == 0) {
        take_sighting(log, event);
    }
}

struct ht_host_log *ht_new_host_log(void)
{
    struct ht_host_log *log = HT_NEW(struct ht_host_log, 1);
    log->host = HT_NEW(struct ht_host, 1);
    return log;
}

/* A `node` line of another host, or of another run, starts a new log. `node` may be NULL. */
static struct ht_host_log *log_for(struct ht_host_reading *reading, const struct ht_value *node)
{
    const struct ht_value *last =
        reading->logs.count ? reading->logs.items[reading->logs.count - 1]->host->node : NULL;
    if (!reading->logs.count || (node && last &&
                                 (ht_string(node, "host") != ht_string(last, "host") ||
                                  ht_string(node, "instance") != ht_string(last, "instance"))))
        HT_PUSH(reading->logs, ht_new_host_log());
    return reading->logs.items[reading->logs.count - 1];
}

static struct ht_host_state *state_for(struct ht_host_reading *reading, bool starts)
{
    if (!reading->states.count || (starts && reading->states.items[reading->states.count - 1]->first))
        HT_PUSH(reading->states, HT_NEW(struct ht_host_state, 1));
    return reading->states.items[reading->states.count - 1];
}

static const char *take_record(const struct ht_value *record, void *context)
{
    struct ht_host_reading *reading = context;

    if (ht_is(record, "type", "node")) {
        struct ht_host *host = log_for(reading, record)->host;
        host->node = host->node ? host->node : ht_keep(record, NULL);
    } else if (ht_is(record, "type", "state")) {
        state_for(reading, true)->first = ht_keep(record, NULL);
    } else if (!ht_get(record, "pid")) {
        struct ht_host_log *log = ht_get(record, "id") ? log_for(reading, NULL) : NULL;
        if (log)
            HT_PUSH(log->definitions, ht_keep(record, NULL));
    } else if (!has_sound_ids(record)) {
        return "its rank or pid is out of range";
    } else if (ht_is(record, "type", "process")) {
        struct ht_host_state *state = state_for(reading, false);
        HT_PUSH(state->processes, ht_keep(record, (const char *const[]){"v", "type", NULL}));
    } else {
        take_event(reading, log_for(reading, NULL), record);
    }
    return NULL;
}

static void add_counted(struct ht_events *events, const struct ht_event *event)
{
    if (!events->items)
        events->items = HT_NEW(const struct ht_event *, events->capacity);
    events->items[events->count++] = event;
}

/* Lists that grew as the events came would waste a tenth of a large job's memory, so they were only counted.
 */
static void list_events(const struct ht_events *events)
{
    for (size_t i = 0; i < events->count; i++) {
        add_counted(&events->items[i]->process->events, events->items[i]);
        add_counted(&events->items[i]->process->host->events, events->items[i]);
    }
}

void ht_read_host(struct ht_host_reading *reading, const struct ht_host_files *files,
                  struct ht_events *scratch)
{
    scratch->count = 0;
    *reading = (struct ht_host_reading){
        .files = files, .events = scratch, .reader = {.take = take_record, .context = reading}};
    if (files->events)
        ht_read_records(&reading->reader, files->events);
    size_t states_among_events = reading->states.count;
    if (files->state)
        ht_read_records(&reading->reader, files->state);
    if (!states_among_events && reading->states.count == 1)
        reading->state_written = ht_written_at(files->state);
    list_events(scratch);
}

void ht_apply_state(struct ht_host_log *log, const struct ht_host_state *state)
{
    log->host->state = state->first;
    take_size(log, state->first);
    for (size_t i = 0; i < state->processes.count; i++)
        process_of(log, state->processes.items[i], false)->state = state->processes.items[i];
}
