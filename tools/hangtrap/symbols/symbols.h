/* Turns the log's frames into named ones, and remembers the answers. Main thread only. */
#ifndef HT_SYMBOLS_H
#define HT_SYMBOLS_H

#include "tools/hangtrap/symbols/trace.h"

/* A frame as the log gives it. */
struct ht_address {
    uint64_t module, offset; /* `module` is 0 outside any */
    bool exact, inferred;
};

struct ht_symbols {
    HT_LIST(struct ht_loaded_module *) modules;
    struct ht_map by_file, by_address, traces;
    double job_began; /* wall time */
    bool packaged_program;
    bool cut;       /* some stack lacks its outer frames */
    bool undefined; /* the log lacks a stack or module that it refers to */
};

/* Returns what has been looked up for a job so far. */
struct ht_symbols *ht_symbols_of(const struct ht_job *job);

/* Closes the binaries, which the pool does not own. */
void ht_symbols_close(const struct ht_job *job);

/* Reads the next frame of a list and steps over it. Returns false at the end. */
bool ht_next_address(const char **list, struct ht_address *address);

/* Returns the frames at an address, innermost first and at least one. */
const struct ht_trace *ht_symbolize(const struct ht_job *job, const struct ht_address *address);

/* Returns the modification time of the binary that named a module's frames, or 0. */
double ht_module_time(const struct ht_job *job, const char *path);

#endif
