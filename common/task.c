#include "common/task.h"

#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PF_EXITING 4

ssize_t ht_read_file(const char *path, char *buffer, size_t size)
{
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    size_t length = 0;
    long got = -1;

    if (fd >= 0) {
        while ((got = syscall(SYS_read, fd, buffer + length, size - 1 - length)) > 0)
            length += (size_t)got;
        syscall(SYS_close, fd);
    }
    buffer[length] = '\0';
    return got < 0 && length == 0 ? -1 : (ssize_t)length;
}

bool ht_task_read(int pid, int tid, struct ht_task *task)
{
    char path[64], line[640];
    uint64_t field[53] = {0};

    memset(task, 0, sizeof *task);
    ht_read_file(HT_FORMAT(path, "/proc/%d/task/%d/stat", pid, tid), line, sizeof line);
    char *name = strchr(line, '('), *at = strrchr(line, ')');
    if (!name || !at || at < name || strlen(at) < 4)
        return false;
    *at = '\0';
    HT_FORMAT(task->name, "%s", name + 1);
    task->state = at[2];
    at += 3;
    for (size_t i = 4; i < HT_COUNT(field); i++)
        field[i] = strtoull(at, &at, 10);
    task->parent = (int)field[4];
    task->exiting = field[9] & PF_EXITING;
    task->user_ticks = field[14];
    task->system_ticks = field[15];
    task->threads = (int)field[20];
    task->start_time = field[22];
    task->exit_status = (int)field[52];
    return true;
}

void ht_each_entry(const char *path, bool (*visit)(const char *name, void *context), void *context)
{
    char chunk[2048] __attribute__((aligned(8))) = "";
    bool more = true;
    long got, fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_DIRECTORY);

    if (fd < 0)
        return;
    while (more && (got = syscall(SYS_getdents64, fd, chunk, sizeof chunk)) > 0)
        for (long at = 0; more && at < got;) {
            const struct dirent64 *entry = (const struct dirent64 *)(chunk + at);
            at += entry->d_reclen;
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                more = visit(entry->d_name, context);
        }
    syscall(SYS_close, fd);
}
