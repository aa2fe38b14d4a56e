/* Rounds: requests, posted in the node table, that every process log its stacks. Any context. */
#ifndef HT_ROUNDS_H
#define HT_ROUNDS_H

#include "shim/state/layout.h"

#include <stdbool.h>

/* Posts one and wakes every watchdog of the node. A NULL `name` makes a new one. Returns its number. */
uint32_t ht_round_open(enum ht_reason reason, const char *name);

/* Copies one of the last few. Returns false if it is older, or not yet whole. */
bool ht_round_read(uint32_t number, struct ht_round *round);

bool ht_round_is_known(const char *name);

/* Makes a name that no other host or process makes. */
void ht_round_name(char name[HT_ROUND_MAX]);

const char *ht_reason_name(enum ht_reason reason);

/* Returns HT_REASON_COUNT for an unknown name. */
enum ht_reason ht_reason_named(const char *name);

#endif
