/* MPI's errors, for the rules that explain them. */
#ifndef HT_MPI_ERROR_H
#define HT_MPI_ERROR_H

#include "tools/hangtrap/rules/rule.h"

/* Says whether an `mpi_abort` event is MPI's own doing, for an error. */
static inline bool ht_is_fatal_mpi_error(const struct ht_event *event)
{
    return event && ht_flag(event->record, "fatal");
}

/* Says whether the error of an `mpi_abort` or `mpi_error` event is about what the call was given. */
bool ht_is_bad_argument(const struct ht_event *error);

/* Says whether an mpi-error finding comes of ranks' disagreeing on one collective. */
bool ht_is_effect_of_mismatch(const struct ht_finding *finding, uint64_t group, uint32_t number);

/* Returns the name of the call that had the error, or "an MPI call". */
const char *ht_mpi_error_call(const struct ht_job *job, const struct ht_event *error);

#endif
