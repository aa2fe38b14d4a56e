#include "shim/node/neighbours.h"

#include "shim/gate.h"
#include "shim/log.h"
#include "shim/log/queue.h"
#include "shim/node/table.h"
#include "shim/process.h"
#include "shim/signal/dispositions.h"
#include "shim/system.h"

#include <stdlib.h>
#include <string.h>

#define SUSPECT_MS 600 /* without a beat; a tick is at most 250 ms */
#define SILENT_MS 5000

/* Since when, on the watchdog's clock, each entry's beat has stood still. */
static struct pulse {
    uint32_t beat, still_ms;
} pulses[HT_MAX_PROCESSES] HT_LARGE;
static int64_t last_look;

bool ht_is_leader(void)
{
    return HT_LOAD(ht_node->leader) == ht_table_index() + 1;
}

static bool is_running(const struct ht_process *process)
{
    return HT_LOAD(process->status) == HT_STATUS_RUNNING;
}

unsigned ht_neighbours_running(void)
{
    unsigned count = 0;
    for (unsigned i = 0; i < ht_table_used(); i++)
        count += is_running(&ht_node->processes[i]);
    return count;
}

static bool read_oom_count(char *line, void *count)
{
    if (strncmp(line, "oom_kill ", strlen("oom_kill ")) == 0)
        *(long *)count = strtol(line + strlen("oom_kill "), NULL, 10);
    return true;
}

static bool read_cgroup(char *line, void *count)
{
    char path[1100];
    const char *legacy = strstr(line, ":memory:");

    if (legacy)
        HT_FORMAT(path, "/sys/fs/cgroup/memory%s/memory.oom_control", legacy + strlen(":memory:"));
    else if (strncmp(line, "0::", 3) == 0)
        HT_FORMAT(path, "/sys/fs/cgroup%s/memory.events", line + 3);
    else
        return true;
    ht_each_line(path, read_oom_count, count);
    return *(long *)count < 0;
}

/* Returns the OOM kills that this process's cgroup has counted, or -1. */
static long oom_kills(void)
{
    long count = -1;
    ht_each_line("/proc/thread-self/cgroup", read_cgroup, &count);
    return count;
}

void ht_neighbours_prepare(void)
{
    ht_prefault(pulses, sizeof pulses);
    memset(pulses, 0, sizeof pulses);
    last_look = 0;
    if (HT_CAS(ht_node->leader, 0, ht_table_index() + 1))
        HT_CAS(ht_node->oom_kills, 0, (uint32_t)(oom_kills() + 1));
}

static const char *status_of(const struct ht_process *process)
{
    uint32_t status = HT_LOAD(process->status), still_ms = pulses[process - ht_node->processes].still_ms;

    if (status != HT_STATUS_RUNNING)
        return status == HT_STATUS_DEAD ? "dead" : "exited";
    if (still_ms >= SUSPECT_MS && ht_life_of(process) == HT_LIFE_STOPPED)
        return "stopped";
    return still_ms >= SILENT_MS ? "silent" : "running";
}

void ht_json_totals(struct ht_text *json, const struct ht_process *process)
{
    ht_json_object(json, "calls");
    for (unsigned id = 1; id < HT_CALL_COUNT; id++)
        if (process->calls[id].count) {
            ht_json_array(json, ht_call_info(id)->name);
            ht_json_int(json, NULL, (int64_t)process->calls[id].count);
            ht_json_int(json, NULL, (int64_t)process->calls[id].failed);
            ht_json_end_array(json);
        }
    ht_json_end_object(json);
    ht_json_object(json, "gates");
    for (int gate = 0; gate < HT_GATE_COUNT; gate++) {
        const struct ht_gate_totals *totals = &process->gates[gate];
        if (!totals->taken && !totals->bypassed && !totals->waits)
            continue;
        ht_json_object(json, ht_gate_name(gate));
        ht_json_int(json, "taken", (int64_t)totals->taken);
        ht_json_int(json, "waits", (int64_t)totals->waits);
        ht_json_fixed(json, "waited", (int64_t)totals->waited_us, 6);
        ht_json_fixed(json, "longest", (int64_t)totals->longest_us, 6);
        ht_json_int(json, "bypassed", (int64_t)totals->bypassed);
        ht_json_end_object(json);
    }
    ht_json_end_object(json);
}

static void describe(struct ht_text *json, const struct ht_process *process, const char *status)
{
    struct ht_whereabouts where = process->where;
    int signal = (int)process->signal;
    char frame[40];

    ht_json_int(json, "pid", process->pid);
    ht_json_int(json, "rank", process->rank);
    ht_json_string(json, "status", status);
    if (signal)
        ht_json_string(json, "signal", ht_signal_name(signal));
    if (where.id) {
        ht_json_string(json, "call", ht_call_info(where.id)->name);
        if (where.module)
            ht_json_string(json, "at", HT_FORMAT(frame, "%lx+%lx", where.module, where.offset));
        ht_json_bool(json, "inside", where.inside);
        ht_json_seconds(json, "seconds", where.milliseconds);
    }
    ht_json_totals(json, process);
}

void ht_json_process(struct ht_text *json, const struct ht_process *process)
{
    describe(json, process, status_of(process));
}

static void log_neighbour(const struct ht_process *process, const char *status, const char *round,
                          bool ending)
{
    char buffer[8192];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "neighbour");
    ht_json_object(&json, "process");
    describe(&json, process, status);
    ht_json_end_object(&json);
    if (round) {
        ht_json_string(&json, "round", round);
    } else {
        long kills = ht_node->oom_kills ? oom_kills() + 1 - ht_node->oom_kills : 0;
        if (kills > 0)
            ht_json_int(&json, "oom_kills", kills);
        if (ending)
            ht_json_bool(&json, "ending", true);
    }
    ht_log_event(&json);
}

static void check_death(struct ht_process *process)
{
    if (process == ht_process || !is_running(process) || ht_life_of(process) != HT_LIFE_GONE)
        return;
    /* Read first: once the death is claimed, a rank that the launcher signals for it may mark the end. */
    bool ending = HT_LOAD(ht_node->ending) || HT_LOAD(ht_node->verdict);
    if (HT_CAS(process->status, HT_STATUS_RUNNING, HT_STATUS_DEAD))
        log_neighbour(process, "dead", NULL, ending);
}

void ht_neighbours_find_dead(void)
{
    for (unsigned i = 0; i < ht_table_used(); i++)
        check_death(&ht_node->processes[i]);
}

void ht_neighbours_log_absent(const char *round)
{
    ht_neighbours_find_dead();
    for (unsigned i = 0; i < ht_table_used(); i++) {
        const struct ht_process *process = &ht_node->processes[i];
        if (process == ht_process || !is_running(process))
            continue;
        if (ht_life_of(process) == HT_LIFE_STOPPED)
            log_neighbour(process, "stopped", round, false);
        else if (pulses[i].still_ms >= SILENT_MS)
            log_neighbour(process, "silent", round, false);
    }
}

/* Returns for how long an entry's beat has stood still. */
static uint32_t take_pulse(unsigned index, int64_t elapsed)
{
    struct pulse *pulse = &pulses[index];
    uint32_t beat = HT_LOAD(ht_node->processes[index].beat);

    if (beat != pulse->beat)
        *pulse = (struct pulse){beat, 0};
    else if (pulse->still_ms < SILENT_MS)
        pulse->still_ms += (uint32_t)elapsed;
    return pulse->still_ms;
}

void ht_neighbours_watch(int64_t now)
{
    int64_t elapsed = now - last_look;
    uint32_t leader = HT_LOAD(ht_node->leader);

    last_look = now;
    if (!ht_is_leader()) {
        bool vacant = leader - 1 >= ht_table_used() || !is_running(&ht_node->processes[leader - 1]) ||
                      take_pulse(leader - 1, elapsed) >= SUSPECT_MS;
        if (vacant && is_running(ht_process) && HT_CAS(ht_node->leader, leader, ht_table_index() + 1))
            ht_queue_ring(); /* the writer has chores now */
        return;
    }
    for (unsigned i = 0; i < ht_table_used(); i++)
        if (is_running(&ht_node->processes[i]) && take_pulse(i, elapsed) >= SUSPECT_MS)
            check_death(&ht_node->processes[i]);
}
