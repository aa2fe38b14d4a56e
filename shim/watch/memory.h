/* How much memory the process has and may have, for whoever finds it dead. Watchdog thread. */
#ifndef HT_MEMORY_H
#define HT_MEMORY_H

/* At each tick. Keeps the resident size and the limit in the process's entry of the node table. */
void ht_memory_publish(void);

/* Returns the OOM kills that this process's cgroup has counted, or -1. */
long ht_oom_kills(void);

#endif
