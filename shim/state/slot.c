#include "shim/state/slot.h"

#include <string.h>
#include <sys/mman.h>

static const struct ht_slot no_slot = {.anchor.frame = HT_NO_SLOT};
__thread struct ht_slot *ht_self = (struct ht_slot *)&no_slot;
__thread bool ht_bypassing;
uint32_t ht_untimed_threads;
static struct ht_slot *newest;

struct ht_slot *ht_slots(void)
{
    return HT_LOAD(newest);
}

struct ht_slot *ht_slot_of(int tid)
{
    struct ht_slot *slot = ht_slots();
    while (slot && HT_LOAD(slot->tid) != tid)
        slot = slot->next;
    return slot;
}

/* Not malloc, whose first use would give the thread an arena. */
static struct ht_slot *add_slot(void)
{
    struct ht_slot *slot =
        mmap(NULL, sizeof *slot, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slot == MAP_FAILED)
        return NULL;
    slot->tid = -1;
    do
        slot->next = ht_slots();
    while (!HT_CAS(newest, slot->next, slot));
    return slot;
}

bool ht_slot_claim(void)
{
    struct ht_slot *slot;
    while ((slot = ht_slot_of(0)) && !HT_CAS(slot->tid, 0, -1))
        continue;
    if (!slot && !(slot = add_slot()))
        return false;
    memset(slot, 0, offsetof(struct ht_slot, tid));
    HT_STORE(slot->tid, ht_gettid());
    ht_self = slot;
    return true;
}

void ht_slot_release(void)
{
    struct ht_slot *slot = ht_self;
    ht_self = (struct ht_slot *)&no_slot;
    HT_STORE(slot->tid, 0);
}

/* They stay mapped: a wrapper that the fork happened in will still write to its own. */
void ht_slots_forget(void)
{
    ht_self = (struct ht_slot *)&no_slot;
    newest = NULL;
    ht_untimed_threads = 0;
}
