#include "shim/log/control.h"

#include "common/task.h"
#include "shim/base/system.h"
#include "shim/log/directory.h"
#include "shim/log/queue.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/state/table.h"

#include <stdlib.h>
#include <string.h>

#define LINE_MAX_BYTES 96
#define CALM_TIMEOUT_MS 30000

static uint32_t to_announce;

/* A file through which hosts tell each other when they last did something. */
static struct exchange {
    uint64_t seen;
    int64_t told;
} busy, awake;

int64_t ht_control_interval(void)
{
    int64_t quarter = ht_shortest_timeout(&ht_settings) / 4;
    return quarter == 0 || quarter > 1000 ? 1000 : quarter < 50 ? 50 : quarter;
}

/* ht_control_lag has room for one such pause. */
int64_t ht_control_pause(void)
{
    int64_t timeout = ht_shortest_timeout(&ht_settings);
    bool calm = !HT_LOAD(ht_node->seen_request) && (timeout == 0 || timeout >= CALM_TIMEOUT_MS);

    return ht_control_interval() * (calm ? 2 : 1);
}

/* A busy host writes no more often than this. */
static int64_t busy_interval(void)
{
    int64_t eighth = ht_shortest_timeout(&ht_settings) / 8;
    return eighth < 2000 ? eighth : 2000;
}

int64_t ht_control_lag(void)
{
    return 3 * ht_control_interval() + busy_interval();
}

/* Returns the hash by which the line will be recognized when it is read back. */
static uint64_t publish(const char *name, const char *line)
{
    int fd = ht_directory_begin();
    if (fd >= 0)
        ht_directory_commit(fd, ht_directory_write(fd, line, strlen(line)), name, "");
    return ht_hash_string(HT_HASH_SEED, line);
}

/* Reads "WORD WORD" if it is new. Returns the second word, having cut `line` to the first; or NULL. */
static char *read_news(const char *name, char line[LINE_MAX_BYTES], uint64_t *seen)
{
    char path[HT_FILE_PATH_MAX];

    if (ht_read_file(ht_directory_path(path, name, ""), line, LINE_MAX_BYTES) <= 0)
        return NULL;
    uint64_t hash = ht_hash_string(HT_HASH_SEED, line);
    char *second = strchr(line, ' ');
    if (!second || HT_SWAP(*seen, hash) == hash)
        return NULL;
    *second++ = '\0';
    second[strcspn(second, " \r\n")] = '\0';
    return *second ? second : NULL;
}

void ht_control_announce(uint32_t round)
{
    HT_STORE(to_announce, round);
    ht_queue_ring();
}

void ht_control_send(void)
{
    struct ht_round round;
    char line[LINE_MAX_BYTES];

    if (!HT_LOAD(to_announce) || !ht_round_read(HT_SWAP(to_announce, 0), &round))
        return;
    HT_FORMAT(line, "%s %s\n", ht_reason_name(round.reason), round.name);
    if (round.reason == HT_REASON_ACTION)
        publish(HT_VERDICT_FILE, line);
    publish(HT_REQUEST_FILE, line);
}

static void exchange_times(struct exchange *exchange, const char *file, const int64_t *local, int64_t *remote)
{
    char line[LINE_MAX_BYTES];
    const char *quiet = read_news(file, line, &exchange->seen);
    int64_t now = ht_now_ms(), here = HT_LOAD(*local), elsewhere = HT_LOAD(*remote);

    if (quiet) {
        int64_t ago = strtoll(quiet, NULL, 10);
        if (ago >= 0 && now - ago > elsewhere)
            HT_STORE(*remote, elsewhere = now - ago);
    }
    /* With a thousand busy hosts, one that speaks is enough. */
    if (here > (elsewhere > exchange->told ? elsewhere : exchange->told) + busy_interval()) {
        exchange->told = here;
        exchange->seen = publish(
            file, HT_FORMAT(line, "%lx-%lx %ld\n", ht_node->nonce, (unsigned long)now, (long)(now - here)));
    }
}

void ht_control_poll(void)
{
    char line[LINE_MAX_BYTES], path[HT_FILE_PATH_MAX];
    const char *round;

    if (!ht_directory_open())
        return;
    ht_refresh_directory(ht_directory_path(path, "", ""));
    round = read_news(HT_REQUEST_FILE, line, &ht_node->seen_request);
    enum ht_reason reason = round ? ht_reason_named(line) : HT_REASON_COUNT;
    if (reason != HT_REASON_COUNT && reason != HT_REASON_ACTION && reason != HT_REASON_SIGNAL &&
        !ht_round_is_known(round))
        ht_round_open(reason, round);
    if (ht_settings.idle_timeout)
        exchange_times(&awake, HT_AWAKE_FILE, &ht_node->awake_at, &ht_node->remote_awake_at);
    if (!HT_LOAD(ht_node->seen_request))
        return;

    /* In a file of its own, so that a later request cannot overwrite it unseen. */
    round = read_news(HT_VERDICT_FILE, line, &ht_node->seen_verdict);
    if (round && ht_settings.action != HT_ACTION_REPORT && !ht_round_is_known(round))
        ht_round_open(HT_REASON_ACTION, round);
    exchange_times(&busy, HT_BUSY_FILE, &ht_node->active_at, &ht_node->remote_active_at);
}
