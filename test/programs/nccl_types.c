/* Compiles only if the shim's table of NCCL calls agrees with the real header. */
#include <nccl.h>

#define HT_CALL(name, class, manner, role, parameters, ...) ncclResult_t name parameters;
#include "shim/api/nccl/calls.def"
#undef HT_CALL

#include "shim/api/nccl/calls.h"

_Static_assert(sizeof(ncclUniqueId) == 128 && sizeof(ncclResult_t) == sizeof(unsigned) &&
                   sizeof(ncclDataType_t) == sizeof(unsigned) && sizeof(ncclRedOp_t) == sizeof(unsigned),
               "types");
_Static_assert((int)ncclSuccess == HT_NCCL_SUCCESS && (int)ncclInternalError == HT_NCCL_INTERNAL_ERROR &&
                   (int)ncclInProgress == HT_NCCL_IN_PROGRESS && NCCL_SPLIT_NOCOLOR < 0,
               "results");
_Static_assert(ncclInt8 == 0 && ncclUint8 == 1 && ncclInt32 == 2 && ncclUint32 == 3 && ncclInt64 == 4 &&
                   ncclUint64 == 5 && ncclFloat16 == 6 && ncclFloat32 == 7 && ncclFloat64 == 8 &&
                   ncclBfloat16 == 9 && ncclFloat8e4m3 == 10 && ncclFloat8e5m2 == 11,
               "the order of the table of sizes");
