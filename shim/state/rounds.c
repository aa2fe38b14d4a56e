#include "shim/state/rounds.h"

#include "shim/base/system.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <string.h>

static const char reasons[HT_REASON_COUNT][8] = {"stall", "dump", "action", "signal", "proof", "proved"};

const char *ht_reason_name(enum ht_reason reason)
{
    return reason < HT_REASON_COUNT ? reasons[reason] : "";
}

enum ht_reason ht_reason_named(const char *name)
{
    enum ht_reason reason = HT_REASON_STALL;
    while (reason < HT_REASON_COUNT && strcmp(name, reasons[reason]) != 0)
        reason++;
    return reason;
}

void ht_round_name(char name[HT_ROUND_MAX])
{
    int64_t now[] = {ht_now_us(), ht_identity.pid};
    ht_format(name, HT_ROUND_MAX, "%lx",
              ht_hash(ht_hash_string(HT_HASH_SEED, ht_identity.host), now, sizeof now) >> 16);
}

uint32_t ht_round_open(enum ht_reason reason, const char *name)
{
    uint32_t number = HT_ADD(ht_node->rounds, 1);
    struct ht_round *round = &ht_node->round[number % HT_COUNT(ht_node->round)];

    HT_SWAP(round->number, 0);
    round->reason = reason;
    if (name)
        HT_FORMAT(round->name, "%s", name);
    else
        ht_round_name(round->name);
    HT_STORE(round->number, number);
    if (reason == HT_REASON_STALL)
        HT_STORE(ht_node->opened_at, ht_now_ms());
    if (reason == HT_REASON_ACTION)
        HT_STORE(ht_node->verdict, number);
    HT_EACH_PROCESS (other)
        if (ht_is_running(other))
            ht_futex_ring(&other->bell);
    return number;
}

bool ht_round_read(uint32_t number, struct ht_round *round)
{
    const struct ht_round *posted = &ht_node->round[number % HT_COUNT(ht_node->round)];

    if (number == 0 || HT_LOAD(posted->number) != number)
        return false;
    *round = *posted;
    round->name[HT_ROUND_MAX - 1] = '\0';
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return HT_LOAD(posted->number) == number && round->reason < HT_REASON_COUNT;
}

bool ht_round_is_known(const char *name)
{
    for (size_t i = 0; i < HT_COUNT(ht_node->round); i++)
        if (strncmp(ht_node->round[i].name, name, HT_ROUND_MAX - 1) == 0)
            return true;
    return false;
}
