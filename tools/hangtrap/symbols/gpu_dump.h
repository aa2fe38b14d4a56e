/* Reads the CUDA driver's core dump, an ELF file whose format NVIDIA gives in cudacoredump.h. */
#ifndef HT_GPU_DUMP_H
#define HT_GPU_DUMP_H

#include "tools/hangtrap/symbols/trace.h"

/* The warps that stand on one line of one kernel. */
struct ht_gpu_place {
    const char *kernel;            /* demangled */
    struct ht_frame line, inlined; /* the second lies in what was inlined at the first, or has no file */
    size_t warps;
    bool faulted;
};

/* Those that faulted come first, and then those with the most warps. */
struct ht_gpu_dump {
    struct ht_gpu_place *items;
    size_t count, capacity;
    const char *path;
    bool readable;
};

/* Reads the dump that a `gpu_dump` record names. */
struct ht_gpu_dump ht_read_gpu_dump(const struct ht_job *job, const struct ht_value *record);

#endif
