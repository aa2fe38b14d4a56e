#include "tools/hangtrap/model/load.h"

#include "common/logformat.h"
#include "tools/hangtrap/base/clock.h"
#include "tools/hangtrap/base/error.h"
#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/model/faults.h"
#include "tools/hangtrap/model/pairing.h"
#include "tools/hangtrap/model/worlds.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define MAX_THREADS 16 /* a login node is shared */
#define MANY_HOSTS 256 /* with fewer, progress shows only if the reading turns out to be long */
#define PROGRESS_AFTER 0.3
#define PROGRESS_EVERY 0.1

struct work {
    const struct ht_job_files *files;
    struct ht_host_reading *readings;
    size_t next;
};

/* Returns how many hosts have been taken up, or 0 when none is left. */
static size_t read_next(struct work *work, struct ht_events *scratch)
{
    size_t index = __atomic_fetch_add(&work->next, 1, __ATOMIC_RELAXED);
    if (index >= work->files->hosts.count)
        return 0;
    ht_read_host(&work->readings[index], &work->files->hosts.items[index], scratch);
    return index + 1;
}

static void *read_all(void *work)
{
    struct ht_events scratch = {0};
    while (read_next(work, &scratch))
        ;
    return NULL;
}

static void read_with_progress(struct work *work)
{
    bool terminal = isatty(STDERR_FILENO);
    double due = work->files->hosts.count < MANY_HOSTS ? ht_clock() + PROGRESS_AFTER : 0;
    struct ht_events scratch = {0};
    size_t done = 1;
    int shown = 0;

    do {
        if (terminal && ht_clock() >= due) {
            shown = fprintf(stderr, "\rhangtrap: reading host %zu of %zu", done, work->files->hosts.count);
            due = ht_clock() + PROGRESS_EVERY;
        }
    } while ((done = read_next(work, &scratch)));
    if (shown > 0)
        fprintf(stderr, "\r%*s\r", shown, "");
}

static struct ht_host_reading *read_hosts(const struct ht_job_files *files)
{
    struct work work = {files, HT_NEW(struct ht_host_reading, files->hosts.count), 0};
    pthread_t threads[MAX_THREADS];
    cpu_set_t cores;
    size_t wanted = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : MAX_THREADS;
    size_t started = 0;

    while (started + 1 < wanted && started + 1 < MAX_THREADS && started + 1 < files->hosts.count &&
           pthread_create(&threads[started], NULL, read_all, &work) == 0)
        started++;
    read_with_progress(&work);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return work.readings;
}

static void *list_for(struct ht_map *map, const char *type, size_t size)
{
    void **list = ht_map_at(map, (uintptr_t)type, 0);
    if (!*list)
        *list = ht_alloc(1, size);
    return *list;
}

static void add_host(struct ht_job *job, const struct ht_host_log *log)
{
    struct ht_host *host = log->host;

    HT_PUSH(job->hosts, host);
    if (!job->name || !*job->name)
        job->name = ht_string(host->node ? host->node : host->state, "job");
    for (size_t i = 0; i < log->definitions.count; i++) {
        const struct ht_value *record = log->definitions.items[i];
        const char *type = ht_string(record, "type");
        void **slot = ht_map_at(&job->definitions, (uintptr_t)type, ht_hex(record, "id"));
        if (!*slot) {
            struct ht_values *list = list_for(&job->definitions_by_type, type, sizeof *list);
            *slot = (void *)record;
            HT_PUSH(*list, record);
        }
    }
    job->size_known |= log->size > 0;
    job->size = log->size > job->size ? log->size : job->size;
    for (size_t i = 0; i < host->processes.count; i++)
        if (host->processes.items[i]->rank >= job->size)
            job->size = host->processes.items[i]->rank + 1;
}

/* A rank's helpers, children and wrapper scripts share its number. The one that matters made MPI calls or was
 * still there at the end. A process whose first record is its crash is only a helper. */
static int importance(const struct ht_proc *process)
{
    bool watched = process->state || process->snapshots.count || !process->fault ||
                   ht_get(process->fault->record, "calls");
    bool went_well = ht_exited_well(process) || (!process->exit && ht_is(process->state, "status", "exited"));
    bool mpi = ht_last_event(process, "mpi_init");
    return 16 * mpi + 8 * !process->forked + 4 * watched + 2 * !went_well +
           (ht_last_event(process, "stall") != NULL);
}

static void choose_principals(struct ht_job *job)
{
    job->ranks = HT_NEW(struct ht_proc *, (size_t)job->size);
    for (size_t h = 0; h < job->hosts.count; h++) {
        for (size_t i = 0; i < job->hosts.items[h]->processes.count; i++) {
            struct ht_proc *process = job->hosts.items[h]->processes.items[i];
            struct ht_proc **principal = &job->ranks[process->rank];
            if (!*principal || importance(process) >= importance(*principal))
                *principal = process;
        }
    }
}

static void add_worlds(struct ht_job *job)
{
    struct ht_worlds worlds = ht_split_worlds(job);

    if (!worlds.count) {
        choose_principals(job);
        HT_PUSH(job->worlds, job);
        return;
    }
    job->size = 0;
    for (size_t w = 0; w < worlds.count; w++) {
        const struct ht_world *found = worlds.items[w];
        struct ht_job *world = HT_NEW(struct ht_job, 1);
        *world = (struct ht_job){.name = job->name,
                                 .directory = job->directory,
                                 .sysroot = job->sysroot,
                                 .definitions = job->definitions,
                                 .definitions_by_type = job->definitions_by_type,
                                 .whole = job,
                                 .world = (int)w,
                                 .guessed = found->guessed};
        /* Only a damaged log gives sizes that add up to more than the limit. */
        int size = found->size <= HT_RANK_LIMIT - job->size ? found->size : 0;
        for (size_t h = 0; h < found->hosts.count; h++)
            add_host(world, &(struct ht_host_log){.host = found->hosts.items[h], .size = size});
        choose_principals(world);
        job->size += world->size < HT_RANK_LIMIT - job->size ? world->size : HT_RANK_LIMIT - job->size;
        if (world->size)
            HT_PUSH(job->worlds, world);
    }
}

struct ht_job *ht_load_job(const struct ht_job_files *files, const char *sysroot)
{
    struct ht_job *job = HT_NEW(struct ht_job, 1);
    const struct ht_host_reading *readings = read_hosts(files);
    int64_t newer_format = 0;

    *job = (struct ht_job){.directory = files->directory, .sysroot = sysroot, .skipped = files->skipped};
    for (size_t h = 0; h < files->hosts.count; h++) {
        const struct ht_reader *reader = &readings[h].reader;
        if (!reader->records && !reader->skipped.count)
            HT_PUSH(job->skipped, ht_sprintf("%s: its files are empty", files->hosts.items[h].name));
        for (size_t i = 0; i < reader->skipped.count; i++)
            HT_PUSH(job->skipped, reader->skipped.items[i]);
        newer_format = reader->newer_format ? reader->newer_format : newer_format;
    }
    struct ht_host_logs logs = ht_pair_hosts(readings, files->hosts.count, &job->skipped);
    for (size_t i = 0; i < logs.count; i++)
        add_host(job, logs.items[i]);
    if (!job->hosts.count) {
        if (newer_format)
            ht_error("the logs in %s are in format %" PRId64 ", but hangtrap " HT_VERSION
                     " reads only up to format %d; use a newer hangtrap",
                     job->directory, newer_format, HT_LOG_FORMAT);
        else
            ht_error("no readable record in %s (%s)", job->directory, ht_join(&job->skipped, 2));
        return NULL;
    }
    if (!*job->name)
        job->name = ht_base_name(job->directory);
    ht_drop_survived_faults(job);
    add_worlds(job);
    return job;
}
