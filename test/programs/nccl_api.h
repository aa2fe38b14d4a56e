/* NCCL's functions, by the shim's own table, so that tests build without nccl.h. nccl_types.c holds the table
 * to that header. */
#ifndef NCCL_API_H
#define NCCL_API_H

#include "shim/api/nccl/types.h"

#define HT_CALL(name, class, manner, role, parameters, ...) ncclResult_t name parameters;
#include "shim/api/nccl/calls.def"
#undef HT_CALL

ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommCount(ncclComm_t comm, int *size);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);

enum { FLOAT = 7, SUM = 0 };

#endif
