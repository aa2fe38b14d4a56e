/* The job's counts of calls, and the time that it queued for each semaphore. */
#ifndef HT_TOTALS_H
#define HT_TOTALS_H

#include "tools/hangtrap/model/model.h"

struct ht_call_total {
    const char *name;
    double count, failed;
};

struct ht_queue_total {
    const char *name;
    double taken, waits, waited, longest, bypassed;
    const struct ht_proc *worst; /* the process that queued most, for `worst_waited` seconds */
    double worst_waited;
};

struct ht_totals {
    HT_LIST(struct ht_call_total *) calls; /* by name */
    struct ht_queue_total queues[2];
};

struct ht_totals ht_add_up(const struct ht_job *job);

#endif
