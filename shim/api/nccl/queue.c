#include "shim/api/nccl/queue.h"

#include "shim/base/system.h"

static struct ht_nccl_operation ring[HT_NCCL_QUEUE];
static uint64_t newest;
static __thread uint64_t batch; /* or 0 */

static uint64_t oldest_before(uint64_t last)
{
    return last > HT_NCCL_QUEUE ? last - HT_NCCL_QUEUE + 1 : 1;
}

void ht_nccl_queue(struct ht_nccl_operation operation)
{
    uint64_t position = HT_ADD(newest, 1);
    struct ht_nccl_operation *entry = &ring[position % HT_NCCL_QUEUE];

    operation.batch = batch = batch ? batch : position;
    operation.number = operation.count ? ++*operation.count : 0;
    HT_STORE(entry->position, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *entry = operation;
    HT_STORE(entry->position, position);
}

void ht_nccl_queue_advance(enum ht_nccl_state state)
{
    uint64_t last = HT_LOAD(newest), first = oldest_before(last);

    for (uint64_t position = batch > first ? batch : first; batch && position <= last; position++) {
        struct ht_nccl_operation *entry = &ring[position % HT_NCCL_QUEUE];
        if (HT_LOAD(entry->position) != position || entry->batch != batch)
            continue;
        HT_STORE(entry->state, state == HT_NCCL_DONE && !entry->on_host ? HT_NCCL_ISSUED : state);
        if (state == HT_NCCL_WITHDRAWN && entry->count)
            --*entry->count;
    }
    if (state >= HT_NCCL_ISSUED)
        batch = 0;
}

unsigned ht_nccl_queue_read(struct ht_nccl_operation copies[HT_NCCL_QUEUE])
{
    uint64_t last = HT_LOAD(newest);
    unsigned count = 0;

    for (uint64_t position = oldest_before(last); position <= last; position++) {
        const struct ht_nccl_operation *entry = &ring[position % HT_NCCL_QUEUE];
        bool whole = HT_LOAD(entry->position) == position;
        copies[count] = *entry;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        count += whole && HT_LOAD(entry->position) == position && copies[count].state != HT_NCCL_WITHDRAWN;
    }
    return count;
}
