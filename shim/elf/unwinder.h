/* Loads libunwind at the only time when that is safe. A dlopen takes the loader's two locks in one order, and
 * a callback of dl_iterate_phdr that calls dladdr takes them in the other, so the two can deadlock on any
 * pair of threads. A process therefore gets the library just before its second thread; shells never do. */
#ifndef HT_ELF_UNWINDER_H
#define HT_ELF_UNWINDER_H

#include <link.h>

/* Slow path; errno is kept. Returns libunwind, or NULL if it is not installed, the shim is disabled, or a
 * thread was started behind the shim's back before the first call of this. */
const struct link_map *ht_unwinder_library(void);

#endif
