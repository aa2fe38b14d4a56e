/* Builds the hosts' parts of the model from their files. */
#ifndef HT_HOST_H
#define HT_HOST_H

#include "tools/hangtrap/model/locate.h"
#include "tools/hangtrap/model/model.h"
#include "tools/hangtrap/model/records.h"

/* What one host's events tell. */
struct ht_host_log {
    struct ht_host *host;
    struct ht_values definitions;
    int size; /* the largest that a record gives, or 0 */
    struct ht_map processes;
};

/* The lines of one host's state file. */
struct ht_host_state {
    const struct ht_value *first; /* or NULL */
    struct ht_values processes;
};

/* The contents of a pair of files. They hold one host, unless someone joined those of several. */
struct ht_host_reading {
    const struct ht_host_files *files;
    struct ht_reader reader;
    struct ht_events *events; /* only while it is read */
    HT_LIST(struct ht_host_log *) logs;
    HT_LIST(struct ht_host_state *) states;
    double state_written; /* 0 unless the state file holds one host's state */
};

/* Several threads may each read a pair at once, each with a `scratch` list that it uses again. */
void ht_read_host(struct ht_host_reading *reading, const struct ht_host_files *files,
                  struct ht_events *scratch);

struct ht_host_log *ht_new_host_log(void);
void ht_apply_state(struct ht_host_log *log, const struct ht_host_state *state);

#endif
