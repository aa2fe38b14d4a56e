/* Task runtimes whose idle workers spin. A thread is idle if its innermost frame that is no helper's is a
 * runtime's. Both lists give how the libraries' file names begin, and end in NULL. */
#ifndef HT_RUNTIMES_H
#define HT_RUNTIMES_H

#define HT_TASK_RUNTIMES                                                                    \
    {                                                                                       \
        "libgomp", "libomp.", "libomp-", "libiomp", "libnvomp", "libtbb", "libstarpu", NULL \
    }
#define HT_RUNTIME_HELPERS                                                                         \
    {                                                                                              \
        "libc.", "libc-", "libpthread", "ld-linux", "linux-vdso", "libstdc++", "libhangtrap", NULL \
    }

#endif
