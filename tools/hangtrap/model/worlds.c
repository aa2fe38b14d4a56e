/* Open MPI numbers its worlds. Hydra only says that a process was spawned; but its proxy starts one world's
 * ranks on a host in one batch, and every host gets its batches in the same order. */
#include "tools/hangtrap/model/worlds.h"

#include "tools/hangtrap/model/phrase.h"

#define BATCH_TICKS 500   /* hundredths of a second, within which a proxy starts the next rank of a batch */
#define NEAR_SECONDS 0.05 /* hosts whose starts are this close may be seen in either order */

/* Processes of one world on one host, or all those of a world with a number. */
struct batch {
    HT_LIST(struct ht_proc *) processes;
    struct ht_ranks ranks;
    int64_t number, size; /* `number` is the launcher's; 0 for none */
    double first, last;   /* when the earliest and the latest of its hosts began, by their wall clocks */
    size_t hosts;
    bool guessed;
};

struct batches {
    struct batch **items;
    size_t count, capacity;
};

static const struct ht_value *origin_of(const struct ht_proc *process)
{
    return process->start ? ht_get(process->start->record, "spawned") : NULL;
}

static int64_t size_of(const struct ht_proc *process)
{
    const struct ht_event *init = ht_last_event(process, "mpi_init");
    int64_t size = init || process->start ? ht_int((init ? init : process->start)->record, "size", 0) : 0;
    return size > 0 && size <= HT_RANK_LIMIT ? size : 0;
}

static struct batch *new_batch(struct batches *batches, const struct ht_proc *process)
{
    struct batch *batch = HT_NEW(struct batch, 1);
    batch->number = ht_int(origin_of(process), "world", 0);
    batch->size = ht_int(process->start->record, "size", 0);
    batch->first = batch->last = process->start->wall;
    batch->hosts = 1;
    HT_PUSH(*batches, batch);
    return batch;
}

static void add_process(struct batch *batch, struct ht_proc *process)
{
    HT_PUSH(batch->processes, process);
    ht_ranks_add(&batch->ranks, process->rank);
    if (batch->hosts == 1 && process->start->wall < batch->first)
        batch->first = batch->last = process->start->wall;
}

static int64_t origin_int(const struct ht_proc *process, const char *key)
{
    return ht_int(origin_of(process), key, 0);
}

static int as_started(const void *a, const void *b)
{
    const struct ht_proc *first = *(struct ht_proc *const *)a, *second = *(struct ht_proc *const *)b;
    int order = HT_COMPARE(origin_int(first, "ticks"), origin_int(second, "ticks"));
    return order ? order : HT_COMPARE(origin_int(first, "task"), origin_int(second, "task"));
}

static bool same_batch(const struct ht_proc *before, const struct ht_proc *process)
{
    if (as_started(&before, &process) == 0)
        return true; /* both descend from one process that the proxy started */
    return origin_int(process, "local_rank") > origin_int(before, "local_rank") &&
           ht_int(process->start->record, "size", 0) == ht_int(before->start->record, "size", 0) &&
           (double)origin_int(process, "ticks") - (double)origin_int(before, "ticks") < BATCH_TICKS;
}

static void add_host(struct batches *batches, struct ht_map *by_number, const struct ht_host *host)
{
    HT_LIST(struct ht_proc *) unnumbered = {0};

    for (size_t i = 0; i < host->processes.count; i++) {
        struct ht_proc *process = host->processes.items[i];
        if (origin_int(process, "world")) {
            struct batch **batch =
                (struct batch **)ht_map_at(by_number, (uint64_t)origin_int(process, "world"), 0);
            *batch = *batch ? *batch : new_batch(batches, process);
            add_process(*batch, process);
        } else if (origin_of(process)) {
            HT_PUSH(unnumbered, process);
        }
    }
    HT_SORT(unnumbered, as_started);
    struct batch *batch = NULL;
    for (size_t i = 0; i < unnumbered.count; i++) {
        if (!batch || !same_batch(unnumbered.items[i - 1], unnumbered.items[i]))
            batch = new_batch(batches, unnumbered.items[i]);
        add_process(batch, unnumbered.items[i]);
    }
}

static int oldest_first(const void *a, const void *b)
{
    const struct batch *first = *(struct batch *const *)a, *second = *(struct batch *const *)b;
    return first->number != second->number ? HT_COMPARE(first->number, second->number)
                                           : HT_COMPARE(first->first, second->first);
}

static bool fits(const struct batch *world, const struct batch *batch)
{
    if (world->number || batch->number || world->size != batch->size ||
        (world->size && (int64_t)world->ranks.count >= world->size))
        return false;
    for (size_t i = 0; i < batch->ranks.count; i++)
        if (ht_ranks_has(&world->ranks, batch->ranks.items[i]))
            return false;
    for (size_t i = 0; i < world->processes.count; i++)
        if (world->processes.items[i]->host == batch->processes.items[0]->host)
            return false;
    return true;
}

/* Each batch completes the oldest world that lacks its ranks. */
static struct batches join_hosts(struct batches *batches)
{
    struct batches worlds = {0};

    HT_SORT(*batches, oldest_first);
    for (size_t b = 0; b < batches->count; b++) {
        struct batch *batch = batches->items[b];
        size_t w = 0;
        while (w < worlds.count && !fits(worlds.items[w], batch))
            w++;
        if (w == worlds.count) {
            HT_PUSH(worlds, batch);
            continue;
        }
        worlds.items[w]->hosts++;
        worlds.items[w]->last = batch->first;
        for (size_t i = 0; i < batch->processes.count; i++)
            add_process(worlds.items[w], batch->processes.items[i]);
    }
    return worlds;
}

static void mark_guesses(const struct batches *worlds)
{
    for (size_t w = 0; w < worlds->count; w++) {
        struct batch *world = worlds->items[w];
        for (size_t later = w + 1; world->hosts > 1 && later < worlds->count &&
                                   worlds->items[later]->first < world->last + NEAR_SECONDS;
             later++) {
            struct batch *other = worlds->items[later];
            if (other->size == world->size && (other->hosts > 1 || (int64_t)other->ranks.count < other->size))
                world->guessed = other->guessed = true;
        }
    }
}

static void share_host(const struct ht_host *host, const struct ht_map *world_of, struct ht_world *launched)
{
    struct ht_map copies = {0};

    for (size_t i = 0; i < host->processes.count; i++) {
        struct ht_proc *process = host->processes.items[i];
        struct ht_world *world = ht_map_get(world_of, (uintptr_t)process, 0);
        world = world ? world : launched;
        struct ht_host **copy = (struct ht_host **)ht_map_at(&copies, (uintptr_t)world, 0);
        if (!*copy) {
            *copy = HT_NEW(struct ht_host, 1);
            **copy = *host;
            (*copy)->events = (struct ht_events){0};
            (*copy)->processes = (__typeof__(host->processes)){0};
            HT_PUSH(world->hosts, *copy);
        }
        process->host = *copy;
        HT_PUSH((*copy)->processes, process);
        world->size = size_of(process) > world->size ? (int)size_of(process) : world->size;
    }
    for (size_t i = 0; i < host->events.count; i++)
        HT_PUSH(host->events.items[i]->process->host->events, host->events.items[i]);
}

struct ht_worlds ht_split_worlds(const struct ht_job *job)
{
    struct batches batches = {0};
    struct ht_map by_number = {0}, world_of = {0};
    struct ht_worlds worlds = {0};

    for (size_t h = 0; h < job->hosts.count; h++)
        add_host(&batches, &by_number, job->hosts.items[h]);
    if (!batches.count)
        return worlds;

    struct batches spawned = join_hosts(&batches);
    mark_guesses(&spawned);
    HT_PUSH(worlds, HT_NEW(struct ht_world, 1));
    for (size_t w = 0; w < spawned.count; w++) {
        struct ht_world *world = HT_NEW(struct ht_world, 1);
        world->guessed = spawned.items[w]->guessed;
        HT_PUSH(worlds, world);
        for (size_t i = 0; i < spawned.items[w]->processes.count; i++)
            *ht_map_at(&world_of, (uintptr_t)spawned.items[w]->processes.items[i], 0) = world;
    }
    for (size_t h = 0; h < job->hosts.count; h++)
        share_host(job->hosts.items[h], &world_of, worlds.items[0]);
    return worlds;
}

const char *ht_world_program(const struct ht_job *world)
{
    for (int rank = 0; rank < world->size; rank++)
        if (world->ranks[rank] && world->ranks[rank]->start)
            return ht_string(world->ranks[rank]->start->record, "program");
    return "";
}

const char *ht_world_text(const struct ht_job *world)
{
    return world->world ? ht_sprintf("world %d (spawned: %s)", world->world, ht_world_program(world))
                        : "world 0";
}
