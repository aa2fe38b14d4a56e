#include "shim/watch/locks.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/state/process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define MAX_LOCKS 16         /* in one list */
#define MAX_DESCRIPTORS 4096 /* that are searched for them */
#define MAX_TID (1 << 22)
#define MAX_USERS 4096 /* of a mutex; in the lock of a FILE, those bytes are half of a pointer */

/* A line of /proc/locks, such as "1: POSIX  ADVISORY  WRITE 412 fe:00:7340 0 EOF". */
enum { NUMBER, KIND, ADVISORY, MODE, PID, DEVICE, START, END, LOCK_WORDS };

struct list {
    struct ht_text *json;
    int tid, count, searched;
    const char *descriptor; /* whose locks these are, or NULL for those of `inode` */
    unsigned long inode;
};

/* A lock of flock never conflicts with one of fcntl. `end` is the last byte, or -1 for no limit. */
static void describe_lock(struct ht_text *json, bool by_fcntl, bool exclusive, int64_t start, int64_t end)
{
    ht_json_string(json, "kind", by_fcntl ? "fcntl" : "flock");
    ht_json_bool(json, "exclusive", exclusive);
    ht_json_int(json, "start", start);
    if (end >= 0)
        ht_json_int(json, "end", end);
}

/* Skips leases, and the lines of waiters, which have an arrow for their second word. */
static bool add_lock(char *line, void *context)
{
    struct list *list = context;
    char *word[LOCK_WORDS], path[64], file[512] = "";
    struct ht_task task;

    if (list->descriptor && !ht_starts_with(line, "lock:"))
        return true;
    if (ht_split(line + (list->descriptor ? strlen("lock:") : 0), word, LOCK_WORDS) < LOCK_WORDS ||
        !strstr("FLOCK POSIX OFDLCK", word[KIND]) || !strchr(word[DEVICE], ':') ||
        (!list->descriptor && strtoul(strrchr(word[DEVICE], ':') + 1, NULL, 10) != list->inode))
        return true;

    int pid = (int)strtol(word[PID], NULL, 10);
    if (!list->count++)
        ht_json_array(list->json, "locks");
    ht_json_object(list->json, NULL);
    describe_lock(list->json, word[KIND][0] != 'F', word[MODE][0] == 'W', strtoll(word[START], NULL, 10),
                  word[END][0] == 'E' ? -1 : strtoll(word[END], NULL, 10));
    if (word[KIND][0] == 'P')
        ht_json_bool(list->json, "by_process", true);
    if (list->descriptor) {
        ht_json_int(list->json, "fd", strtol(list->descriptor, NULL, 10));
        if (readlink(HT_FORMAT(path, "/proc/self/task/%d/fd/%s", list->tid, list->descriptor), file,
                     sizeof file - 1) > 0)
            ht_json_string(list->json, "file", file);
    } else if (ht_task_read(pid, pid, &task)) {
        ht_json_int(list->json, "pid", pid);
        ht_json_string(list->json, "name", task.name);
    }
    ht_json_end_object(list->json);
    return list->count < MAX_LOCKS;
}

static bool add_locks_of(const char *descriptor, void *context)
{
    struct list *list = context;
    char path[64];

    list->descriptor = descriptor;
    ht_each_line(HT_FORMAT(path, "/proc/self/task/%d/fdinfo/%s", list->tid, descriptor), add_lock, list);
    return list->count < MAX_LOCKS && ++list->searched < MAX_DESCRIPTORS;
}

void ht_json_held_locks(struct ht_text *json, int tid)
{
    struct list list = {.json = json, .tid = tid};
    char path[64];

    ht_each_entry(HT_FORMAT(path, "/proc/self/task/%d/fdinfo", tid), add_locks_of, &list);
    if (list.count)
        ht_json_end_array(json);
}

/* Not by stat, which waits for the file's server. Linux tells it from 5.14. */
static unsigned long inode_of(int tid, int fd)
{
    char path[64];
    return ht_file_number(HT_FORMAT(path, "/proc/self/task/%d/fdinfo/%d", tid, fd), "ino:", 10, 0);
}

void ht_json_lock_wait(struct ht_text *json, int tid, bool by_fcntl, const uintptr_t *arguments)
{
    struct flock wanted = {.l_type = arguments[1] & LOCK_EX ? F_WRLCK : F_RDLCK};
    struct list list = {.json = json, .inode = inode_of(tid, (int)arguments[0])};
    int command = (int)arguments[1];

    if (by_fcntl &&
        ((command != F_SETLKW && command != F_OFD_SETLKW) || !ht_peek(arguments[2], &wanted, sizeof wanted)))
        return;

    bool absolute = wanted.l_whence == SEEK_SET && wanted.l_len >= 0;
    ht_json_object(json, "lock");
    describe_lock(json, by_fcntl, wanted.l_type == F_WRLCK, absolute ? wanted.l_start : 0,
                  absolute && wanted.l_len ? wanted.l_start + (wanted.l_len - 1) : -1);
    if (!absolute)
        ht_json_bool(json, "vague", true);
    if (by_fcntl && command == F_SETLKW)
        ht_json_bool(json, "by_process", true);
    if (list.inode)
        ht_each_line("/proc/locks", add_lock, &list);
    if (list.count)
        ht_json_end_array(json);
    ht_json_end_object(json);
}

/* A mutex starts with its futex word, and <pthread.h> gives the rest of it. A contended word is 2, or else
 * the owner's id with a flag. Any other futex would have to pass for a mutex in four fields. */
static bool is_held_mutex(const pthread_mutex_t *mutex)
{
    const struct __pthread_mutex_s *fields = &mutex->__data;

    return fields->__owner > 0 && fields->__owner <= MAX_TID && fields->__nusers > 0 &&
           fields->__nusers <= MAX_USERS && (fields->__kind & 0x7fc00) == 0 &&
           (fields->__lock == 2 || (unsigned)fields->__lock == ((unsigned)fields->__owner | FUTEX_WAITERS));
}

void ht_json_futex_wait(struct ht_text *json, const uintptr_t *arguments)
{
    int command = (int)arguments[1] & FUTEX_CMD_MASK, expected = (int)arguments[2];
    bool is_private = arguments[1] & FUTEX_PRIVATE_FLAG;
    pthread_mutex_t mutex;
    struct ht_task task;

    if ((command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_LOCK_PI) ||
        !ht_peek(arguments[0], &mutex, sizeof mutex))
        return;
    if (is_held_mutex(&mutex)) {
        ht_json_object(json, "mutex");
        ht_json_hex(json, "address", arguments[0]);
        ht_json_int(json, "owner", mutex.__data.__owner);
        if (!is_private)
            ht_json_bool(json, "shared", true);
        ht_json_end_object(json);
    } else if (!is_private && expected > 2 && mutex.__data.__lock == expected &&
               ht_task_read(ht_identity.pid, expected, &task)) {
        ht_json_int(json, "joins", expected); /* the kernel clears that word when the thread ends */
    } else {
        return;
    }
    if (arguments[3])
        ht_json_bool(json, "timed", true);
}
