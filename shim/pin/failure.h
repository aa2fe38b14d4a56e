/* The `failure` record of a CUDA or verbs call. Slow path, inside the open call; errno is kept. */
#ifndef HT_FAILURE_H
#define HT_FAILURE_H

#include "shim/state/slot.h"

#define HT_MAX_RIVALS 8

/* Registrations of the node that overlapped a failed one in time. */
struct ht_rivals {
    unsigned count;
    struct {
        int32_t pid, rank;
    } first[HT_MAX_RIVALS];
};

/* Only `call` and `error` are required. */
struct ht_failure {
    const struct ht_call *call;
    int error;         /* an errno value for verbs, else a CUresult; that of the first attempt */
    uintptr_t address; /* the range that the call is about, if any */
    size_t length;
    const void *function; /* the real one, whose library is then named */
    unsigned attempts;    /* 0 unless it is a registration */
    bool recovered, serialized;
    bool is_private; /* it was serialized only within its process */
    struct ht_rivals rivals;
};

/* Logs a failure, unless its like has been logged often. Counts nothing. */
void ht_failure_log(struct ht_scope scope, const struct ht_failure *failure);

/* Returns the outermost open call of a scope that has a slot, or `call` if that one is only a poll. */
const struct ht_call *ht_outermost_call(struct ht_scope scope, const struct ht_call *call);

/* What the kernel lets this process pin. */
struct ht_memlock {
    int64_t pinned, limit; /* bytes; the limit is -1 if there is none */
    bool exempt;           /* by CAP_IPC_LOCK */
};
struct ht_memlock ht_memlock_read(void);

#endif
