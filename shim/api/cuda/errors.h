/* The CUDA results that the shim acts on or names. The runtime numbers these as the driver does. */
#ifndef HT_CUDA_ERRORS_H
#define HT_CUDA_ERRORS_H

/* Each is CUDA_ERROR_ followed by its name; a test compares them with the toolkit's. */
#define HT_CUDA_ERRORS(row)                                                                                  \
    row(INVALID_VALUE, 1) row(OUT_OF_MEMORY, 2) row(NOT_INITIALIZED, 3) row(DEINITIALIZED, 4)                \
        row(STUB_LIBRARY, 34) row(DEVICE_UNAVAILABLE, 46) row(NO_DEVICE, 100) row(INVALID_DEVICE, 101)       \
            row(INVALID_IMAGE, 200) row(INVALID_CONTEXT, 201) row(MAP_FAILED, 205) row(ALREADY_MAPPED, 208)  \
                row(NO_BINARY_FOR_GPU, 209) row(ECC_UNCORRECTABLE, 214) row(PEER_ACCESS_UNSUPPORTED, 217)    \
                    row(INVALID_PTX, 218) row(NVLINK_UNCORRECTABLE, 220) row(UNSUPPORTED_PTX_VERSION, 222)   \
                        row(FILE_NOT_FOUND, 301) row(SHARED_OBJECT_SYMBOL_NOT_FOUND, 302)                    \
                            row(OPERATING_SYSTEM, 304) row(INVALID_HANDLE, 400) row(NOT_FOUND, 500)          \
                                row(NOT_READY, 600) row(ILLEGAL_ADDRESS, 700) row(LAUNCH_TIMEOUT, 702)       \
                                    row(PEER_ACCESS_ALREADY_ENABLED, 704) row(CONTEXT_IS_DESTROYED, 709)     \
                                        row(ASSERT, 710) row(TOO_MANY_PEERS,                                 \
                                                             711) row(HOST_MEMORY_ALREADY_REGISTERED, 712)   \
                                            row(HOST_MEMORY_NOT_REGISTERED, 713)                             \
                                                row(ILLEGAL_INSTRUCTION, 715) row(MISALIGNED_ADDRESS, 716)   \
                                                    row(LAUNCH_FAILED, 719) row(NOT_PERMITTED, 800)          \
                                                        row(NOT_SUPPORTED, 801) row(SYSTEM_NOT_READY, 802)   \
                                                            row(SYSTEM_DRIVER_MISMATCH, 803)                 \
                                                                row(COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)     \
                                                                    row(MPS_CONNECTION_FAILED, 805)          \
                                                                        row(STREAM_CAPTURE_UNSUPPORTED, 900) \
                                                                            row(UNKNOWN, 999)

enum {
#define HT_CUDA_ERROR(name, code) HT_CUDA_##name = (code),
    HT_CUDA_ERRORS(HT_CUDA_ERROR)
#undef HT_CUDA_ERROR
};

/* Any context. Returns a result's name, or "CUDA_ERROR" for one that is not listed. */
const char *ht_cuda_error_name(int code);

#endif
