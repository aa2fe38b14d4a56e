#include "shim/api/cuda/cuda.h"

static const struct ht_call_info calls[] = {
#define HT_CALL(name, class, manner, ...) HT_CALL_INFO(name, class, manner)
#include "shim/api/cuda/calls.def"
#undef HT_CALL
};

const struct ht_api ht_cuda_api = {
    .name = "cuda",
    .calls = calls,
    .first_id = HT_CUDA_BEFORE_FIRST_ID + 1,
    .call_count = HT_COUNT(calls),
    .describe_call = ht_cuda_describe,
    .describe_process = ht_cuda_describe_process,
    .error_name = ht_cuda_error_name,
    .libraries = (const char *const[]){"libcuda.", "libcudart", "libgdrapi", "libnccl", NULL},
    .rank_libraries = (const char *const[]){"libcuda.", "libnccl", "libtorch", NULL},
    .symbols = (const char *const[]){"cu", NULL},
    .route = ht_cuda_route,
    .at_unload = ht_cuda_unbind,
};
