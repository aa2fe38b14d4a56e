#include "shim/api/cuda/abi.h"
#include "shim/api/cuda/cuda.h"

const struct ht_call_info ht_cuda_calls[HT_CUDA_ROWS] = {
#define HT_CALL(name, class, manner, ...) HT_CALL_INFO(name, class, manner)
#include "shim/api/cuda/calls.def"
#undef HT_CALL
};

enum ht_cuda_role ht_cuda_role(unsigned id)
{
    static const unsigned char roles[HT_CUDA_ROWS] = {
#define HT_CALL(name, class, manner, role, ...) HT_ROLE_##role,
#include "shim/api/cuda/calls.def"
#undef HT_CALL
    };
    unsigned row = id - (HT_CUDA_BEFORE_FIRST_ID + 1);
    return row < HT_CUDA_ROWS ? roles[row] : HT_ROLE_PLAIN;
}

uintptr_t ht_cuda_stream(unsigned id, uintptr_t handle)
{
    static const bool per_thread[HT_CUDA_ROWS] = {
#define HT_CALL(name, ...) #name[sizeof #name - 2] == 'z',
#include "shim/api/cuda/calls.def"
#undef HT_CALL
    };
    return !handle && per_thread[id - (HT_CUDA_BEFORE_FIRST_ID + 1)] ? HT_CUDA_STREAM_PER_THREAD : handle;
}
