/* Runs the rules, and puts their findings in order. */
#ifndef HT_DIAGNOSE_H
#define HT_DIAGNOSE_H

#include "tools/hangtrap/rules/rule.h"

struct ht_diagnosis {
    struct ht_findings findings; /* root cause first */
    struct ht_strings notes;
    struct ht_episodes episodes;
    struct ht_case *leading; /* the case of the first finding, or else of the last episode */
};

struct ht_diagnosis ht_diagnose(const struct ht_job *job);

const char *ht_confidence_name(enum ht_confidence confidence);

/* Says whether the job went on after it. */
bool ht_is_recovered(const struct ht_finding *finding);

#endif
