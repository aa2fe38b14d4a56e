/* The bounded ledger of this process's live registrations and GPU allocations. Any context: no lock, clock,
 * system call or allocation. What finds no room is counted, and the log says so. */
#ifndef HT_LEDGER_H
#define HT_LEDGER_H

#include "shim/base/json.h"

enum ht_ledger_kind {
    HT_LEDGER_VERBS,      /* the key is the struct ibv_mr; for the rest it is the address */
    HT_LEDGER_REGISTERED, /* by cuMemHostRegister */
    HT_LEDGER_PINNED,     /* host memory that CUDA allocated */
    HT_LEDGER_DEVICE,
    HT_LEDGER_MANAGED,
    HT_LEDGER_KINDS
};

struct ht_ledger_entry {
    uintptr_t address, length;
    uintptr_t caller; /* of the outermost watched call */
    uint32_t flags;
    uint16_t call; /* its id */
    uint8_t kind;
    uint8_t gpu; /* 1 + the ordinal, or 0 */
};

void ht_ledger_add(uintptr_t key, const struct ht_ledger_entry *entry);

/* Moves an entry out of the ledger; returns false if there is none. A wrapper does this before the real
 * inverse call, after which another thread may be given the same key, and adds it back if that call fails.
 * Device and managed memory are freed by the same calls, so either kind finds both. */
bool ht_ledger_take(enum ht_ledger_kind kind, uintptr_t key, struct ht_ledger_entry *entry);

/* Drops CUDA's entries of a GPU, numbered as in an entry, that has been reset. */
void ht_ledger_forget_gpu(unsigned gpu);

/* Not on the hot path. Writes "ledger", the first few entries that overlap a range, and "ledger_lost". */
void ht_json_ledger(struct ht_text *json, uintptr_t address, size_t length);

#endif
