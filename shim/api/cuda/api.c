#include "shim/api/cuda/cuda.h"

const struct ht_api ht_cuda_api = {
    .name = "cuda",
    .calls = ht_cuda_calls,
    .first_id = HT_CUDA_BEFORE_FIRST_ID + 1,
    .call_count = HT_CUDA_ROWS,
    .describe_call = ht_cuda_describe,
    .describe_process = ht_cuda_describe_process,
    .error_name = ht_cuda_error_name,
    .libraries = (const char *const[]){"libcuda.", "libcudart", "libgdrapi", NULL},
    .rank_libraries = (const char *const[]){"libcuda.", "libtorch", NULL},
    .symbols = (const char *const[]){"cu", NULL},
};
