/* What is recorded of a GPU's fault, and the driver's lightweight core dump, which HANGTRAP_GPU_DUMP asks
 * for. The dump says which kernel is running, and where; it destroys the context, and the driver then aborts
 * the process. */
#ifndef HT_CUDA_DUMP_H
#define HT_CUDA_DUMP_H

/* Slow path, after cuInit. Has the driver dump on an exception, and on request. */
void ht_gpu_dump_prepare(const void *driver);

/* Slow path. Logs the first error that says that a kernel has faulted; ignores all others. */
void ht_gpu_fault_check(unsigned result);

/* Watchdog. The first asks for a dump and waits for it; the second logs one that an exception has led to. */
void ht_gpu_dump_before_abort(void);
void ht_gpu_dump_after_crash(void);

/* Any context. Removes the driver's pipe, which it leaves behind. */
void ht_gpu_dump_clean_up(void);

/* In a forked child. */
void ht_gpu_dump_forget(void);

#endif
