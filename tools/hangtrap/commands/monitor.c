#include "tools/hangtrap/commands/monitor.h"

#include "tools/hangtrap/base/clock.h"
#include "tools/hangtrap/commands/prove.h"
#include "tools/hangtrap/commands/supervise.h"
#include "tools/hangtrap/model/locate.h"
#include "tools/hangtrap/model/records.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_US 1000000
#define HOSTS_AT_A_TIME 100 /* a deadlock soon shows on all of them */
#define BATCHES 256

/* An attempt reads all the logs, so attempts get a share of one core, which they may save up. */
#define CPU_SHARE 0.01
#define MOST_SAVED 5.0

#define FIRST_RETRY 4.0 /* seconds; a thread that stood in the way of a proof may end */

struct watch {
    char directory[PATH_MAX];
    uint64_t waits[BATCHES]; /* a hash of the long waits of each batch of hosts */
    bool changed, settled;
    double retry_at, retry_after; /* or 0 */
};

struct budget {
    double saved, counted_at;
};

static const char *add_waits(const struct ht_value *record, void *hash)
{
    *(uint64_t *)hash += ht_hex(record, "waits");
    return NULL;
}

static void read_batch(struct watch *watch, const struct ht_job_files *files, size_t batch)
{
    uint64_t hash = 0;

    for (size_t i = batch * HOSTS_AT_A_TIME; i < files->hosts.count && i < (batch + 1) * HOSTS_AT_A_TIME;
         i++) {
        struct ht_reader reader = {.take = add_waits, .context = &hash, .first_only = true};
        if (files->hosts.items[i].state)
            ht_read_records(&reader, files->hosts.items[i].state);
    }
    watch->changed |= hash && hash != watch->waits[batch % BATCHES];
    watch->waits[batch % BATCHES] = hash;
}

static double seconds_in(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* In a process of its own, which gives its memory back and whose cost is known. */
static enum ht_outcome attempt(const struct watch *watch, struct budget *budget)
{
    struct rusage usage;
    int status;
    pid_t child = ht_fork_dependent();

    if (child == 0) {
        enum ht_outcome outcome = ht_try_proof(watch->directory);
        fflush(stdout);
        _exit(outcome == HT_SETTLED ? 0 : outcome == HT_NO_SUSPICION ? 1 : 2);
    }
    if (child < 0 || wait4(child, &status, 0, &usage) < 0)
        return HT_IN_DOUBT;
    budget->saved -= seconds_in(usage.ru_utime) + seconds_in(usage.ru_stime);
    if (!WIFEXITED(status) || WEXITSTATUS(status) > 1)
        return HT_IN_DOUBT;
    return WEXITSTATUS(status) == 0 ? HT_SETTLED : HT_NO_SUSPICION;
}

static bool can_afford(struct budget *budget)
{
    double now = ht_clock();

    budget->saved += (now - budget->counted_at) * CPU_SHARE;
    budget->saved = budget->saved < MOST_SAVED ? budget->saved : MOST_SAVED;
    budget->counted_at = now;
    return budget->saved > 0;
}

static void consider(struct watch *watch, struct budget *budget)
{
    if (!(watch->changed || (watch->retry_at && ht_clock() >= watch->retry_at)) || !can_afford(budget))
        return;

    enum ht_outcome outcome = attempt(watch, budget);
    watch->settled = outcome == HT_SETTLED;
    watch->retry_after = watch->changed ? FIRST_RETRY : 4 * watch->retry_after;
    watch->retry_at = outcome == HT_IN_DOUBT ? ht_clock() + watch->retry_after : 0;
    watch->changed = false;
}

/* Reads each host's heartbeat once, which takes at least a tick. */
static void watch_hosts(struct watch *watch, struct budget *budget)
{
    struct ht_job_files files = {0};
    size_t batch = 0;

    if (watch->directory[0] && !watch->settled && !ht_locate_job(watch->directory, &files))
        files.hosts.count = 0;
    do {
        if (files.hosts.count && !watch->settled) {
            read_batch(watch, &files, batch);
            consider(watch, budget);
        }
        usleep(TICK_US);
    } while (++batch * HOSTS_AT_A_TIME < files.hosts.count);
}

void ht_monitor(const char *(*logs_of_run)(int number), int first)
{
    struct budget budget = {MOST_SAVED, ht_clock()};
    static struct watch watch;

    /* The logs are incomplete while they are written, which is nothing to complain of. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    for (int next = first;; ht_pool_release()) {
        for (const char *path; (path = logs_of_run(next)); next++) {
            memset(&watch, 0, sizeof watch);
            HT_FORMAT(watch.directory, "%s", path);
        }
        watch_hosts(&watch, &budget);
    }
}
