/* As much of nccl.h as calls.def needs, so that the shim builds without it. A test compiles the same rows
 * against the real header. */
#ifndef HT_NCCL_TYPES_H
#define HT_NCCL_TYPES_H

#include <stddef.h>

typedef unsigned ncclResult_t, ncclDataType_t, ncclRedOp_t;
typedef struct ncclComm *ncclComm_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct ncclConfig ncclConfig_t;
typedef struct ncclSimInfo ncclSimInfo_t;
typedef struct {
    char internal[128];
} ncclUniqueId;

#endif
