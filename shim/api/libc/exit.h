/* The wrappers of _exit, quick_exit and exec. */
#ifndef HT_API_LIBC_EXIT_H
#define HT_API_LIBC_EXIT_H

/* Constructor. */
void ht_exit_install(void);

#endif
