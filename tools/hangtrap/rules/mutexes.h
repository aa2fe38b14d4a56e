/* deadlock: threads that wait for each other's mutexes, or for each other to end. */
#ifndef HT_MUTEXES_H
#define HT_MUTEXES_H

#include "tools/hangtrap/rules/rule.h"

/* Adds one finding for all the ranks that have such a cycle. */
void ht_find_mutex_cycles(struct ht_case *c);

#endif
