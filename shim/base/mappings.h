/* The mappings of this process, from /proc. Any context but the hot path and the watchdog's routine work:
 * reading them blocks while another thread is stuck with the address space locked. */
#ifndef HT_MAPPINGS_H
#define HT_MAPPINGS_H

#include "shim/base/json.h"

struct ht_mapping {
    uintptr_t start, end;
    char permissions[5]; /* as "rw-p" */
    bool has_file;
    char *path;
};

/* Calls `visit` for each, from the lowest, until it returns false. */
void ht_each_mapping(bool (*visit)(const struct ht_mapping *mapping, void *context), void *context);

/* Writes "mappings", the first few that overlap a range, and "map_count", the number in the process. */
void ht_json_mappings(struct ht_text *json, uintptr_t address, size_t length);

/* Says whether the process has nearly as many mappings as vm.max_map_count allows. */
bool ht_mappings_are_spent(void);

#endif
