/* A counting semaphore of one process, which admits its threads in the order of their tickets. Any context
 * but the hot path; errno may change. */
#ifndef HT_PIN_TICKETS_H
#define HT_PIN_TICKETS_H

#include <stdbool.h>
#include <stdint.h>

/* All zeros is a free one. */
struct ht_tickets {
    uint64_t state; /* changes whenever a holder goes */
    uint32_t drawn, bell;
};

uint32_t ht_tickets_draw(struct ht_tickets *tickets);

/* Returns true once the ticket is admitted. Otherwise it returns after at most `milliseconds`. */
bool ht_tickets_await(struct ht_tickets *tickets, uint32_t ticket, int slots, int64_t milliseconds);

void ht_tickets_release(struct ht_tickets *tickets, uint32_t ticket);

/* Forgets the holders, whose releases then do nothing. Returns false if `state` is the state no more. */
bool ht_tickets_bypass(struct ht_tickets *tickets, uint64_t state, int slots);

#endif
