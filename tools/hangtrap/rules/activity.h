/* Words for what a thread does while it is outside the watched calls, and for whom it waits there. */
#ifndef HT_ACTIVITY_H
#define HT_ACTIVITY_H

#include "tools/hangtrap/rules/rule.h"
#include "tools/hangtrap/waits/locks.h"

struct ht_activity {
    const char *doing;         /* "blocked in read on standard input" */
    const char *advice;        /* it ends where the user's frame follows */
    struct ht_strings details; /* sentences about the other end or the holder */
};

struct ht_activity ht_activity_of(const struct ht_case *c, struct ht_sleeper sleeper);

/* "thread 4812 (flusher)", "the main thread" */
const char *ht_thread_text(struct ht_sleeper sleeper);

/* "SIGKILL" */
const char *ht_signal_text(int signal);

#endif
