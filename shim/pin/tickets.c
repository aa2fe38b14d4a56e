#include "shim/pin/tickets.h"

#include "shim/base/system.h"

union state {
    struct {
        uint32_t gone;  /* holders that have released it, or were bypassed */
        uint32_t valid; /* the first ticket that has not been bypassed */
    };
    uint64_t word;
};

static bool is_admitted(struct ht_tickets *tickets, uint32_t ticket, int slots)
{
    union state state = {.word = HT_LOAD(tickets->state)};
    return (int32_t)(ticket - state.gone) < slots;
}

static bool change(struct ht_tickets *tickets, union state from, union state to)
{
    if (!HT_CAS(tickets->state, from.word, to.word))
        return false;
    if (HT_LOAD(tickets->drawn) != to.gone)
        ht_futex_ring(&tickets->bell);
    return true;
}

uint32_t ht_tickets_draw(struct ht_tickets *tickets)
{
    return HT_ADD(tickets->drawn, 1) - 1;
}

bool ht_tickets_await(struct ht_tickets *tickets, uint32_t ticket, int slots, int64_t milliseconds)
{
    uint32_t bell = HT_LOAD(tickets->bell);

    if (milliseconds && !is_admitted(tickets, ticket, slots))
        ht_futex_wait(&tickets->bell, bell, milliseconds);
    return is_admitted(tickets, ticket, slots);
}

void ht_tickets_release(struct ht_tickets *tickets, uint32_t ticket)
{
    union state state;

    /* Unsigned distances, so that the counts may wrap. */
    do
        state.word = HT_LOAD(tickets->state);
    while (ticket - state.valid < HT_LOAD(tickets->drawn) - state.valid &&
           !change(tickets, state, (union state){{state.gone + 1, state.valid}}));
}

bool ht_tickets_bypass(struct ht_tickets *tickets, uint64_t state, int slots)
{
    union state seen = {.word = state};
    uint32_t next = seen.gone + (uint32_t)slots;

    return change(tickets, seen, (union state){{next, next}});
}
