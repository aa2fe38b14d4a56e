/* What the hook files tell the watchdog. These run on the watchdog thread, or for a crashing process, while
 * the program runs on: they take no lock, allocate nothing, call no CUDA, MPI or UCX, and read the program's
 * memory only through ht_peek. Each adds members to the open JSON object. They are weak so that unit tests
 * can link the core alone. */
#ifndef HT_DESCRIBE_H
#define HT_DESCRIBE_H

#include "common/table.h"
#include "shim/json.h"

#define HT_OPTIONAL __attribute__((weak, visibility("hidden")))

/* A call's arguments. `open` is false for one that has returned, whose pointers are stale. */
HT_OPTIONAL void ht_cuda_describe(struct ht_text *json, const struct ht_call *call, bool open);
HT_OPTIONAL void ht_verbs_describe(struct ht_text *json, const struct ht_call *call, bool open);
HT_OPTIONAL void ht_mpi_describe(struct ht_text *json, const struct ht_call *call, bool open);

/* The same for the latest test of a loop, given the slot and how many tests the loop has made at least. */
HT_OPTIONAL void ht_mpi_describe_loop(struct ht_text *json, const struct ht_call *call,
                                      const struct ht_slot *slot, uint32_t tests);

/* What a snapshot says about the whole process, in at most 8 KiB each. */
HT_OPTIONAL void ht_cuda_describe_process(struct ht_text *json);
HT_OPTIONAL void ht_mpi_describe_process(struct ht_text *json);

/* What the ledger knows about the address of a fault. */
HT_OPTIONAL void ht_ledger_describe(struct ht_text *json, uintptr_t address);

/* Writer thread. Logs the facts, if they differ from those that this process last logged. */
HT_OPTIONAL void ht_facts_log(void);

#endif
