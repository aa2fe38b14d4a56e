/* Starts watching a rank before its first watched call, so that it has a stack wherever it hangs. A rank is a
 * process that a launcher names as one, and that loads one of the APIs' `rank_libraries`; so shells, wrappers
 * and container runtimes get no thread. Slow path; errno is kept. */
#ifndef HT_WATCH_RANK_H
#define HT_WATCH_RANK_H

/* Constructor. Looks at the libraries that came with the program. Until then the next two do nothing. */
void ht_rank_begin(void);

/* Looks at the loaded libraries, if any is new. */
void ht_rank_check_loaded(void);

/* Looks at one that is about to be loaded, and whose constructors may hang. */
void ht_rank_check_library(const char *path);

/* For a process that shows that it means to live on. Starts watching it if it was forked from one that is
 * watched, as a data loader's worker is. Others are left alone, since most only call exec. */
void ht_rank_check_forked(void);

#endif
