#include "shim/api/cuda/errors.h"

const char *ht_cuda_error_name(int code)
{
    switch (code) {
#define NAME(name, number) \
    case number:           \
        return "CUDA_ERROR_" #name;
        HT_CUDA_ERRORS(NAME)
    default:
        return "CUDA_ERROR";
    }
}
