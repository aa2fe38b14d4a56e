#include "tools/hangtrap/model/locate.h"

#include "common/logformat.h"
#include "tools/hangtrap/base/error.h"
#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/model/records.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_DIR "hangtrap-logs"

/* Returns the host that a file with this suffix, gzipped or not, belongs to; else NULL. */
static const char *host_of(const char *file, const char *suffix)
{
    size_t length = strlen(file);
    if (length > 3 && strcmp(file + length - 3, ".gz") == 0)
        length -= 3;
    if (length <= strlen(suffix) || strncmp(file + length - strlen(suffix), suffix, strlen(suffix)) != 0)
        return NULL;
    return ht_intern(file, length - strlen(suffix));
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* Lists the names that do not start with a dot. Returns false, with errno, if it cannot. */
static bool list(const char *directory, struct ht_strings *names)
{
    DIR *stream = opendir(directory);
    if (!stream)
        return false;
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (entry->d_name[0] != '.')
            HT_PUSH(*names, ht_sprintf("%s", entry->d_name));
    closedir(stream);
    HT_SORT(*names, by_version);
    return true;
}

/* Collects the log files in a directory: those of the host `only`, if that is not NULL. */
static struct ht_job_files files_in(const char *directory, const char *only)
{
    struct ht_job_files files = {.directory = directory};
    struct ht_strings names = {0};
    struct ht_map by_name = {0};
    HT_LIST(struct ht_host_files *) hosts = {0};

    list(directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *events = host_of(names.items[i], HT_EVENTS_SUFFIX);
        const char *name = events ? events : host_of(names.items[i], HT_STATE_SUFFIX);
        if (!name || (only && name != only))
            continue;
        struct ht_host_files **host = (struct ht_host_files **)ht_map_at(&by_name, (uintptr_t)name, 0);
        if (!*host) {
            *host = HT_NEW(struct ht_host_files, 1);
            (*host)->name = name;
            HT_PUSH(hosts, *host);
        }
        const char **path = events ? &(*host)->events : &(*host)->state;
        if (*path)
            HT_PUSH(files.skipped,
                    ht_sprintf("%s: %s was read instead", names.items[i], ht_base_name(*path)));
        else
            *path = ht_sprintf("%s/%s", directory, names.items[i]);
    }
    for (size_t i = 0; i < hosts.count; i++)
        HT_PUSH(files.hosts, *hosts.items[i]);
    return files;
}

static const char *take_time(const struct ht_value *record, void *context)
{
    *(double *)context = ht_number(record, "born", ht_number(record, "t", *(double *)context));
    return NULL;
}

double ht_job_start(const struct ht_job_files *files)
{
    const struct ht_host_files *host = &files->hosts.items[0];
    const char *path = host->events ? host->events : host->state;
    double start = ht_written_at(path);
    ht_read_records(&(struct ht_reader){.take = take_time, .context = &start, .first_only = true}, path);
    return start;
}

static bool find_newest(const char *directory, struct ht_job_files *files)
{
    struct ht_strings names = {0};
    double newest = 0;

    *files = files_in(directory, NULL);
    if (files->hosts.count && files->hosts.items[0].state)
        return true;
    /* With no state beside it, a .jsonl file may be someone else's, so jobs below come first. */
    bool found = false;
    list(directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct ht_job_files job = files_in(ht_sprintf("%s/%s", directory, names.items[i]), NULL);
        double start = job.hosts.count ? ht_job_start(&job) : 0;
        if (job.hosts.count && (!found || start >= newest)) {
            *files = job;
            newest = start;
            found = true;
        }
    }
    return files->hosts.count > 0;
}

static bool find_one_host(const char *path, struct ht_job_files *files)
{
    const char *file = ht_base_name(path);
    const char *directory = file == path ? "." : ht_sprintf("%.*s", (int)(file - path), path);
    const char *host = host_of(file, HT_EVENTS_SUFFIX);

    host = host ? host : host_of(file, HT_STATE_SUFFIX);
    if (host)
        *files = files_in(directory, host);
    if (host && files->hosts.count)
        return true;
    ht_error("%s is not a log: expected a job's directory, or a " HT_EVENTS_SUFFIX " or " HT_STATE_SUFFIX
             " file in one",
             path);
    return false;
}

bool ht_locate_job(const char *path, struct ht_job_files *files)
{
    const char *setting = getenv("HANGTRAP_DIR");
    struct ht_strings names = {0};

    if (!path)
        path = setting && *setting ? setting : DEFAULT_DIR;
    if (!list(path, &names)) {
        if (errno == ENOTDIR)
            return find_one_host(path, files);
        ht_error("cannot read logs in %s: %s", path, strerror(errno));
        return false;
    }
    if (find_newest(ht_sprintf("%s/" DEFAULT_DIR, path), files) || find_newest(path, files))
        return true;
    ht_error("no logs in %s; a job writes them from its first MPI, UCX, CUDA or verbs call on", path);
    return false;
}
