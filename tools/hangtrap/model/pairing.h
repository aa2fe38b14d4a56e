/* Pairs each host's events with its state, by the names inside the files. People join, rename and copy logs.
 */
#ifndef HT_PAIRING_H
#define HT_PAIRING_H

#include "tools/hangtrap/model/host.h"

struct ht_host_logs {
    struct ht_host_log **items;
    size_t count, capacity;
};

/* Returns one log for each host. Adds to `skipped` what it leaves out: a host's second log, or another job's.
 */
struct ht_host_logs ht_pair_hosts(const struct ht_host_reading *readings, size_t count,
                                  struct ht_strings *skipped);

#endif
