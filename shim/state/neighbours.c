#include "shim/state/neighbours.h"

#include "shim/base/system.h"

#include <string.h>

#define SILENT_MS 5000

static struct pulse {
    uint32_t beat, still_ms;
} pulses[HT_MAX_PROCESSES];

void ht_neighbours_reset(void)
{
    memset(pulses, 0, sizeof pulses);
}

bool ht_is_leader(void)
{
    return HT_LOAD(ht_node->leader) == ht_table_index() + 1;
}

unsigned ht_neighbours_running(void)
{
    unsigned count = 0;
    HT_EACH_PROCESS (other)
        count += ht_is_running(other);
    return count;
}

uint32_t ht_neighbour_look(unsigned index, int64_t elapsed)
{
    struct pulse *pulse = &pulses[index];
    uint32_t beat = HT_LOAD(ht_node->processes[index].beat);
    if (beat != pulse->beat)
        *pulse = (struct pulse){beat, 0};
    else if (pulse->still_ms < SILENT_MS)
        pulse->still_ms += (uint32_t)elapsed;
    return pulse->still_ms;
}

bool ht_neighbour_is_silent(const struct ht_process *process)
{
    return pulses[process - ht_node->processes].still_ms >= SILENT_MS;
}

const char *ht_neighbour_status(const struct ht_process *process)
{
    uint32_t status = HT_LOAD(process->status);
    if (status != HT_STATUS_RUNNING)
        return status == HT_STATUS_DEAD ? "dead" : "exited";
    if (pulses[process - ht_node->processes].still_ms >= HT_SUSPECT_MS &&
        ht_life_of(process) == HT_LIFE_STOPPED)
        return "stopped";
    return ht_neighbour_is_silent(process) ? "silent" : "running";
}
