/* The job's standard error. The shim writes to descriptor 2 only while it is the one that the process was
 * started with: anything else there is the program's own file. */
#ifndef HT_CONSOLE_H
#define HT_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>

/* Constructor. Notes what descriptor 2 is. */
void ht_console_remember(void);

/* Gives the calling thread a descriptor table of its own, with nothing of the program's but standard error.
 * The program can then neither close our descriptors nor be handed one of their numbers. Returns false where
 * the system forbids it; every file is opened for one use only, so that the shim works without. */
bool ht_console_isolate(void);

/* For such a thread, now and then: lets go of standard error once the program has, or its reader would never
 * see the end. */
void ht_console_follow(void);

/* Writer thread. May block. */
void ht_console_write(const char *bytes, size_t length);

/* Any context. Writes if the calling thread is isolated and the write cannot block, so that a hung log
 * directory does not silence the watchdog. Returns false if it did not. */
bool ht_console_try(const char *bytes, size_t length);

#endif
