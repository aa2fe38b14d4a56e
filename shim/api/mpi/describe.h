/* MPI calls as the log gives them. struct ht_api has the contracts. */
#ifndef HT_API_MPI_DESCRIBE_H
#define HT_API_MPI_DESCRIBE_H

#include "shim/base/api.h"

void ht_mpi_describe(struct ht_text *json, const struct ht_call *call, bool open);
void ht_mpi_describe_loop(struct ht_text *json, const struct ht_call *call, const struct ht_loop *loop);

/* Any context. Writes a send that has returned as an element of an array, and anything else not at all. */
void ht_mpi_json_send(struct ht_text *json, const struct ht_call *call);

/* Any context. Writes `receives`: those that a wait or an exchange may have failed in. */
void ht_mpi_json_receives(struct ht_text *json, const struct ht_call *call);

#endif
