/* The path that CUDA and verbs registrations share: semaphore, retries, counts, ledger and failure record.
 * Slow path. A wrapper has this shape:
 *
 *     struct ht_call call = {.id = HT_CALL_name, .arg = {...}};
 *     struct ht_registration pin = {.call = &call, .address = ..., .length = ..., .flags = ...};
 *     struct ht_scope scope = HT_OPEN(&call);
 *     ht_register_begin(&pin, scope);
 *     do
 *         mr = real(...);
 *     while (ht_register_again(&pin, mr ? 0 : errno, (uintptr_t)mr));
 *     ht_close(scope, true);
 *
 * Where wrappers nest, the outermost takes the semaphore; the innermost retries, logs and fills the ledger;
 * and each counts its own call once. errno ends as the last attempt left it, and each attempt starts with the
 * caller's. With a scope that has no slot, there is one attempt and nothing else. */
#ifndef HT_REGISTER_H
#define HT_REGISTER_H

#include "shim/pin/failure.h"
#include "shim/pin/ledger.h"

/* What is particular to one API's registrations. */
struct ht_pin_driver {
    int serialize; /* its bit of HANGTRAP_SERIALIZE */
    enum ht_ledger_kind kind;
    bool (*may_be_race)(int error);
    bool needs_address; /* a null address is an error */
    bool obeys_limits;  /* on locked memory and on mappings */
};

struct ht_registration {
    const struct ht_pin_driver *driver;
    const struct ht_call *call;
    unsigned gpu;      /* as in the ledger */
    uintptr_t address; /* in this process; 0 if there is none, as for a dmabuf */
    size_t length;
    unsigned flags;
    bool writes; /* the range must be writable */
    bool probe;  /* meant to fail: if it does, it is not retried, logged or counted as failed */
    bool once;   /* never retried, because a failed attempt may have changed something */

    /* The rest belongs to register.c and starts as zero. */
    struct ht_scope scope;
    struct ht_failure failure;
    uint64_t ticket;
    int entry_errno;
    bool nested;
};

/* If HANGTRAP_SERIALIZE covers the call's API, waits for the process's semaphore and, unless the range is
 * private, for the node's. */
void ht_register_begin(struct ht_registration *pin, struct ht_scope scope);

/* Takes an attempt's outcome: `error` is 0, an errno value (verbs) or a CUresult, and `key` is what the
 * inverse call will name. Returns true, after backing off and under the semaphore, if the caller must try
 * again. Otherwise the registration is over. */
bool ht_register_again(struct ht_registration *pin, int error, uintptr_t key);

/* For a slow call that may be nested in a registration, as the runtime's lazy start-up is: gives the
 * semaphore back until the registration proper begins. */
void ht_register_step_aside(struct ht_scope scope);

/* Any thread. Ends what the thread of `slot` began in a call at `level` or deeper, and left without
 * returning. */
void ht_register_abandon(struct ht_slot *slot, unsigned level);

#endif
