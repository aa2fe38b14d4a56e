/* What each process ran with, and how that differs between ranks; see FACTS in hangtrap-log(5). */
#ifndef HT_FACTS_H
#define HT_FACTS_H

#include "tools/hangtrap/model/model.h"

/* Returns the facts that a process last logged, or NULL. `process` may be NULL. */
const struct ht_value *ht_facts_of(const struct ht_job *job, const struct ht_proc *process);

/* Returns the loaded library with a name such as "libcuda", or NULL. */
const struct ht_value *ht_library_in(const struct ht_value *facts, const char *name);

/* Returns a recorded variable's value, or "". */
const char *ht_variable_in(const struct ht_value *facts, const char *name);

/* Returns a sentence for each thing on which ranks disagree, the rarest value first: "UCX_TLS is tcp for
 * rank 3 on n2; rc for ranks 0-2 on n1." Past `limit` sentences, a last one counts the rest. */
struct ht_strings ht_differences(const struct ht_job *job, size_t limit);

/* Returns what maintainers ask for as "name: value" lines, for the lowest rank that logged its facts. */
struct ht_strings ht_setup_lines(const struct ht_job *job);

/* Says whether a value of UCX_TLS keeps UCX from copying GPU memory. */
bool ht_lacks_cuda_copy(const char *transports);

#endif
