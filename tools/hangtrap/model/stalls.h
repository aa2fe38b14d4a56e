/* Sorts a job's stalls into open, recovered and listeners', and finds those that belong together. No clock is
 * compared: stalls belong together if their processes answered the same rounds while they lasted. */
#ifndef HT_STALLS_H
#define HT_STALLS_H

#include "tools/hangtrap/model/model.h"

struct ht_stall_set {
    struct ht_events stalls;
    struct ht_map rounds; /* a round's name maps to itself */
    double seconds;       /* of the longest */
};

/* Stalls that the library's ration kept out of the log. */
struct ht_unlogged {
    const struct ht_proc *process; /* the one with the most, or else one that used up its ration; or NULL */
    int64_t count;                 /* of that process; 0 if the log does not tell */
    double longest;                /* of any process */
};

struct ht_stalls {
    struct ht_stall_set open;
    HT_LIST(struct ht_stall_set *) recovered; /* the longest first */
    struct ht_events listeners;
    struct ht_unlogged unlogged;
};

struct ht_stalls ht_sort_stalls(const struct ht_job *job);

void ht_stall_set_add_round(struct ht_stall_set *set, const char *round);
bool ht_stall_set_has_round(const struct ht_stall_set *set, const char *round);

#endif
