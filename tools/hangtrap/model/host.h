/* Builds one host's part of the model from its files. Hosts may be read on several threads at once. */
#ifndef HT_HOST_H
#define HT_HOST_H

#include "tools/hangtrap/model/locate.h"
#include "tools/hangtrap/model/model.h"
#include "tools/hangtrap/model/records.h"

struct ht_host_log {
    struct ht_host *host;
    struct ht_values definitions;
    struct ht_reader reader;
    int size; /* the largest that a record gives, or 0 */
    struct ht_map processes;
};

void ht_read_host(struct ht_host_log *log, const struct ht_host_files *files);

#endif
