#include "shim/watch/neighbours.h"

#include "shim/base/system.h"
#include "shim/log/entry.h"
#include "shim/log/log.h"
#include "shim/log/queue.h"
#include "shim/state/neighbours.h"
#include "shim/watch/memory.h"

static int64_t last_look;

void ht_neighbours_prepare(void)
{
    ht_neighbours_reset();
    last_look = 0;
    if (HT_CAS(ht_node->leader, 0, ht_table_index() + 1))
        HT_CAS(ht_node->oom_kills, 0, (uint32_t)(ht_oom_kills() + 1));
}

static void log_neighbour(const struct ht_process *process, const char *status, const char *round,
                          bool ending)
{
    char buffer[8192];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "neighbour");
    ht_json_object(&json, "process");
    ht_json_process(&json, process, status);
    ht_json_end_object(&json);
    if (round) {
        ht_json_string(&json, "round", round);
    } else {
        long kills = ht_node->oom_kills ? ht_oom_kills() + 1 - ht_node->oom_kills : 0;
        if (kills > 0)
            ht_json_int(&json, "oom_kills", kills);
        if (ending)
            ht_json_bool(&json, "ending", true);
    }
    ht_log_event(&json);
}

static void check_death(struct ht_process *process)
{
    if (process == ht_process || !ht_is_running(process) || ht_life_of(process) != HT_LIFE_GONE)
        return;
    /* Read first: once the death is claimed, a rank that the launcher signals for it may mark the end. */
    bool ending = HT_LOAD(ht_node->ending) || HT_LOAD(ht_node->verdict);
    if (HT_CAS(process->status, HT_STATUS_RUNNING, HT_STATUS_DEAD))
        log_neighbour(process, "dead", NULL, ending);
}

void ht_neighbours_find_dead(void)
{
    HT_EACH_PROCESS (other)
        check_death(other);
}

void ht_neighbours_log_absent(const char *round)
{
    ht_neighbours_find_dead();
    HT_EACH_PROCESS (process) {
        if (process == ht_process || !ht_is_running(process))
            continue;
        if (ht_life_of(process) == HT_LIFE_STOPPED)
            log_neighbour(process, "stopped", round, false);
        else if (ht_neighbour_is_silent(process))
            log_neighbour(process, "silent", round, false);
    }
}

void ht_neighbours_watch(int64_t now)
{
    int64_t elapsed = now - last_look;
    uint32_t leader = HT_LOAD(ht_node->leader);

    last_look = now;
    ht_memory_publish();
    if (!ht_is_leader()) {
        bool vacant = leader - 1 >= ht_table_used() || !ht_is_running(&ht_node->processes[leader - 1]) ||
                      ht_neighbour_look(leader - 1, elapsed) >= HT_SUSPECT_MS;
        if (vacant && ht_is_running(ht_process) && HT_CAS(ht_node->leader, leader, ht_table_index() + 1))
            ht_queue_ring(); /* the writer has chores now */
        return;
    }
    for (unsigned i = 0; i < ht_table_used(); i++)
        if (ht_is_running(&ht_node->processes[i]) && ht_neighbour_look(i, elapsed) >= HT_SUSPECT_MS)
            check_death(&ht_node->processes[i]);
}
