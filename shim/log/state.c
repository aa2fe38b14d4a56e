#include "shim/log/state.h"

#include "shim/base/system.h"
#include "shim/log/directory.h"
#include "shim/log/entry.h"
#include "shim/log/log.h"
#include "shim/state/neighbours.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <string.h>

/* Changes when a process begins or ends a long wait, or dies. It is 0 if there is no such wait. */
static uint64_t hash_of_waits(void)
{
    uint64_t hash = HT_HASH_SEED;
    bool any = false;

    HT_EACH_PROCESS (other) {
        uint64_t facts[] = {HT_LOAD(other->status), HT_LOAD(other->wait.hash)};
        hash = ht_hash(hash, facts, sizeof facts);
        any |= facts[0] == HT_STATUS_DEAD || (facts[0] == HT_STATUS_RUNNING && facts[1]);
    }
    return any ? hash : 0;
}

static void add_wait(struct ht_text *json, const struct ht_process *process)
{
    struct ht_long_wait wait = process->wait;

    wait.json[sizeof wait.json - 1] = '\0';
    if (ht_is_running(process) && wait.hash == ht_hash_string(HT_HASH_SEED, wait.json))
        ht_text_format(json, ",\"wait\":%s", wait.json);
}

static void describe_node(struct ht_text *json, bool final)
{
    char path[HT_FILE_PATH_MAX];
    uint64_t waits = hash_of_waits();

    ht_log_begin(json, "state");
    ht_json_string(json, "host", ht_identity.host);
    ht_json_string(json, "job", strrchr(ht_directory_path(path, "", ""), '/') + 1);
    ht_json_int(json, "size", ht_identity.launch.size);
    ht_json_seconds(json, "heartbeat", ht_settings.heartbeat);
    ht_json_int(json, "beat", HT_ADD(ht_node->states, 1));
    if (waits)
        ht_json_hex(json, "waits", waits);
    if (final)
        ht_json_bool(json, "final", true);
    if (!ht_table_is_shared())
        ht_json_bool(json, "partial", true);
    ht_text_add(json, "}\n");
}

/* Not inlined: opening the directory needs as much stack again, and only so much has been made present. */
static __attribute__((noinline)) bool write_lines(int fd, bool final)
{
    char buffer[16384];
    struct ht_text json = HT_TEXT(buffer);
    bool whole = true;

    describe_node(&json, final);
    for (unsigned i = 0; whole && i < ht_table_used(); i++) {
        if (HT_LOAD(ht_node->processes[i].status) < HT_STATUS_RUNNING)
            continue;
        size_t before = json.length;
        ht_log_begin_definition(&json, "process");
        ht_json_process(&json, &ht_node->processes[i], ht_neighbour_status(&ht_node->processes[i]));
        add_wait(&json, &ht_node->processes[i]);
        ht_text_add(&json, "}\n");
        if (json.overflow)
            ht_json_rewind(&json, before);
        if (json.length > sizeof buffer / 2) {
            whole = ht_directory_write(fd, buffer, json.length);
            json = HT_TEXT(buffer);
        }
    }
    return whole && ht_directory_write(fd, buffer, json.length);
}

void ht_state_write(bool final)
{
    int fd = ht_directory_begin();
    if (fd >= 0)
        ht_directory_commit(fd, write_lines(fd, final), ht_identity.host, HT_STATE_SUFFIX);
}

void ht_state_update(void)
{
    static int64_t due;
    static uint32_t written[3];
    uint32_t now[3] = {ht_table_used(), ht_neighbours_running(), HT_LOAD(ht_node->rounds)};

    if (ht_now_ms() < due && memcmp(now, written, sizeof now) == 0)
        return;
    memcpy(written, now, sizeof now);
    due = ht_now_ms() + ht_settings.heartbeat;
    ht_state_write(false);
}
