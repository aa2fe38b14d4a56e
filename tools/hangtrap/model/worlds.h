/* Sorts a job's processes into its worlds: the one that was launched, and those that MPI_Comm_spawn made. */
#ifndef HT_MODEL_WORLDS_H
#define HT_MODEL_WORLDS_H

#include "tools/hangtrap/model/model.h"

struct ht_world {
    /* Its share of each host that it ran on: copies that hold its own processes and events alone. */
    HT_LIST(struct ht_host *) hosts;
    int size;     /* the largest that one of its processes gives, or 0 */
    bool guessed; /* only their times of start tell its ranks from those of a like world */
};

struct ht_worlds {
    struct ht_world **items;
    size_t count, capacity;
};

/* Returns the worlds in the order in which they began, and points each process at its world's copy of its
 * host. Returns none, and changes nothing, if the processes are all of one world. */
struct ht_worlds ht_split_worlds(const struct ht_job *job);

/* The program of its lowest rank that logged, or "". */
const char *ht_world_program(const struct ht_job *world);

/* "world 0", "world 2 (spawned: worker)" */
const char *ht_world_text(const struct ht_job *world);

#endif
