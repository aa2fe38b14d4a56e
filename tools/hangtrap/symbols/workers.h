/* What a thread does for a task runtime, such as OpenMP or StarPU. */
#ifndef HT_WORKERS_H
#define HT_WORKERS_H

#include "tools/hangtrap/symbols/trace.h"

enum ht_work {
    HT_NO_WORKER,
    HT_IDLE_WORKER, /* waits in the runtime, for a task or for other threads, whether it spins or sleeps */
    HT_IN_TASK,     /* in the user's code, which the runtime has called */
};

enum ht_work ht_work_of(const struct ht_job *job, const struct ht_value *thread);

#endif
