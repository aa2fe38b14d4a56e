/* The diagnosis of a job with several worlds. Rules see one world at a time; this weighs their findings. */
#ifndef HT_RULES_WORLDS_H
#define HT_RULES_WORLDS_H

#include "tools/hangtrap/rules/diagnose.h"

struct ht_world_diagnosis {
    const struct ht_job *world;
    struct ht_diagnosis diagnosis;
};

/* Returns one for each of the job's worlds. The world of the root cause comes first. */
struct ht_world_diagnosis *ht_diagnose_worlds(const struct ht_job *job);

#endif
