/* What /proc says about a process or thread. Nothing here allocates or is a cancellation point. */
#ifndef HT_TASK_H
#define HT_TASK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct ht_task {
    char state; /* the letter of proc(5) */
    char name[17];
    bool exiting;
    int parent, threads;
    int exit_status; /* of a zombie, as wait gives it */
    uint64_t user_ticks, system_ticks, start_time;
};

/* Reads thread `tid` of process `pid`. Returns false if there is none. Does not block on the task. */
bool ht_task_read(int pid, int tid, struct ht_task *task);

/* Reads the start of a file and terminates it. Returns its length, or -1 with an empty buffer. */
ssize_t ht_read_file(const char *path, char *buffer, size_t size);

/* Makes files that another host created in a directory visible here. NFS remembers that a name was absent
 * until it next asks about the directory, which opening it forces. */
static inline void ht_refresh_directory(const char *path)
{
    char nothing[1];
    ht_read_file(path, nothing, sizeof nothing);
}

/* Calls `visit` with each name in a directory but "." and "..", until it returns false. */
void ht_each_entry(const char *path, bool (*visit)(const char *name, void *context), void *context);

#endif
