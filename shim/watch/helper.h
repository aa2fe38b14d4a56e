/* Runs a function in a process that shares this one's memory but nothing else. The program never learns of
 * it: it sends no SIGCHLD, and wait does not see it. It borrows the caller's thread-local storage. Safe in a
 * signal handler. */
#ifndef HT_HELPER_H
#define HT_HELPER_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed is none. It must outlive the process. */
struct ht_helper {
    int pid;
    void *stack;
    void (*work)(void *context);
    void *context;
};

bool ht_helper_start(struct ht_helper *helper, void (*work)(void *context), void *context);

/* Collects it if it has ended. */
bool ht_helper_is_done(struct ht_helper *helper);

/* Starts one and waits for it, killing it when the time is up. */
void ht_helper_run(struct ht_helper *helper, void (*work)(void *context), void *context,
                   int64_t milliseconds);

#endif
