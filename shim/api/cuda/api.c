#include "shim/api/cuda/cuda.h"
#include "shim/api/cuda/dump.h"
#include "shim/api/cuda/launches.h"

static void at_fork(void)
{
    ht_launches_forget();
    ht_gpu_dump_forget();
}

static void at_exit(int code __attribute__((unused)))
{
    ht_gpu_dump_clean_up();
}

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
    .at_abort = ht_gpu_dump_before_abort,
    .at_crash = ht_gpu_dump_after_crash,
    .at_exit = at_exit,
    .at_fork = at_fork,
};
