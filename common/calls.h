/* The table of watched calls. A row is HT_CALL(name, class, manner, ...); the further columns belong to
 * the hook file of the row's API, which makes the wrapper from them. */
#ifndef HT_CALLS_H
#define HT_CALLS_H

enum ht_api { HT_API_CUDA, HT_API_VERBS, HT_API_UCX, HT_API_MPI, HT_API_COUNT };

enum ht_class {
    HT_CLASS_REGISTER,
    HT_CLASS_CONTEXT,
    HT_CLASS_SYNC,
    HT_CLASS_PROGRESS,
    HT_CLASS_MPI,
    HT_CLASS_COUNT
};

enum ht_manner {
    HT_MANNER_CALL, /* returning is an achievement */
    HT_MANNER_TEST, /* may return in vain, like MPI_Test; recorded with its caller and arguments */
    HT_MANNER_POLL, /* the same, but too hot to record more than its name */
};

enum ht_call_id {
    HT_CALL_NONE,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "common/calls.def"
#undef HT_CALL
    HT_CALL_COUNT
};

struct ht_call_info {
    char name[45]; /* not a pointer: a relocation for each row would slow every process's start */
    unsigned char api, class, manner;
};

/* Returns the row for an id. Ids come from shared memory, so an invalid one gives the nameless row 0. */
const struct ht_call_info *ht_call_info(unsigned id);

/* Returns a class's name in logs and settings. */
const char *ht_class_name(enum ht_class class);

#endif
