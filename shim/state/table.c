#include "shim/state/table.h"

#include "shim/base/system.h"
#include "shim/state/process.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY "/dev/shm"
#define CLOSED 0x80000000U
#define MAGIC (UINT64_C(0x68616e6774720000) ^ sizeof(struct ht_node))
#define PROBES 64

struct ht_node *ht_node;
struct ht_process *ht_process;

static char path[96];
static bool shared, damaged;
static uint64_t nonce, start_time, pid_namespace;

bool ht_table_is_shared(void)
{
    return HT_LOAD(shared);
}

unsigned ht_table_used(void)
{
    unsigned used = HT_LOAD(ht_node->used);
    return used < HT_MAX_PROCESSES ? used : HT_MAX_PROCESSES;
}

unsigned ht_table_index(void)
{
    return (unsigned)(ht_process - ht_node->processes);
}

enum ht_life ht_life_of(const struct ht_process *process)
{
    struct ht_task task;
    int pid = process->pid, watchdog = process->watchdog_tid;

    if (process->pid_namespace != pid_namespace || !start_time)
        return HT_LIFE_UNKNOWN;
    if (!ht_task_read(pid, pid, &task))
        return errno == ENOENT || errno == ESRCH ? HT_LIFE_GONE : HT_LIFE_UNKNOWN;
    if (task.start_time != process->start_time)
        return HT_LIFE_GONE;
    /* The first thread may have ended, or be stuck in the kernel; the watchdog speaks for the process. */
    if (watchdog && !ht_task_read(pid, watchdog, &task))
        return !ht_task_read(pid, pid, &task) || task.exiting || task.state == 'Z' ? HT_LIFE_GONE
                                                                                   : HT_LIFE_UNKNOWN;
    if (task.state == 'Z' || task.state == 'X' || task.exiting)
        return HT_LIFE_GONE;
    return task.state == 'T' || task.state == 't' ? HT_LIFE_STOPPED : HT_LIFE_ALIVE;
}

/* Anyone can create a name in this directory, so take only what this user made, and made private. */
static bool is_ours(int fd, struct stat *status)
{
    return fstat(fd, status) == 0 && S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
           !(status->st_mode & 077) && status->st_nlink <= 1;
}

/* Every user of a table holds a shared lock on it, which lasts as long as its mapping. */
static bool sweep(const char *name, void *prefix)
{
    char other[sizeof path];
    struct stat status;

    if (!ht_starts_with(name, prefix))
        return true;
    int fd = open(HT_FORMAT(other, DIRECTORY "/%s", name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return true;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && is_ours(fd, &status) && status.st_nlink == 1)
        unlink(other);
    close(fd);
    return true;
}

/* Touching a page that a full tmpfs cannot supply would be SIGBUS. The file grows only as entries are taken,
 * so that mlockall does not fill in the rest. */
static bool reserve(int fd, size_t offset, size_t size)
{
    int result;
    while ((result = fallocate(fd, 0, (off_t)offset, (off_t)size)) != 0 && errno == EINTR)
        continue;
    return result == 0 || (errno == EOPNOTSUPP && ftruncate(fd, sizeof *ht_node) == 0);
}

static void fill_entry(void)
{
    ht_process->pid = ht_identity.pid;
    ht_process->rank = ht_identity.launch.rank;
    ht_process->start_time = start_time;
    ht_process->pid_namespace = pid_namespace;
    ht_process->answered = HT_LOAD(ht_node->rounds);
    HT_STORE(ht_process->status, HT_STATUS_RUNNING);
}

/* Entries of processes that have ended are kept for the state file until there is no fresh one. */
static struct ht_process *claim_entry(struct ht_node *node, int fd)
{
    for (uint32_t index; (index = HT_LOAD(node->used)) < HT_MAX_PROCESSES;) {
        if (!reserve(fd, offsetof(struct ht_node, processes[index]), sizeof(struct ht_process)))
            return NULL;
        if (HT_CAS(node->used, index, index + 1))
            return &node->processes[index];
    }
    for (struct ht_process *entry = node->processes; entry < node->processes + HT_MAX_PROCESSES; entry++) {
        uint32_t status = HT_LOAD(entry->status);
        if (status >= HT_STATUS_EXITED && ht_life_of(entry) == HT_LIFE_GONE &&
            HT_CAS(entry->status, status, HT_STATUS_JOINING)) {
            memset(&entry->beat, 0, sizeof *entry - offsetof(struct ht_process, beat));
            return entry;
        }
    }
    errno = E2BIG;
    return NULL;
}

static int enter(struct ht_node *node, int fd)
{
    HT_CAS(node->magic, 0, MAGIC);
    HT_CAS(node->nonce, 0, nonce);
    if (node->magic != MAGIC)
        return EINVAL;
    struct ht_process *entry = claim_entry(node, fd);
    if (!entry)
        return errno;
    ht_node = node;
    ht_process = entry;
    fill_entry();
    /* After the entry is visible: a process that is leaving sees either it or the new count. */
    return HT_ADD(node->joins, 1) & CLOSED ? EAGAIN : 0;
}

/* Returns 0, or an error; EAGAIN if the table is just being removed. */
static int attach(int fd)
{
    struct stat status;

    if (!is_ours(fd, &status))
        return EACCES;
    if (flock(fd, LOCK_SH | LOCK_NB) != 0 || fstat(fd, &status) != 0)
        return errno;
    if (status.st_nlink == 0)
        return EAGAIN;
    if (!reserve(fd, 0, offsetof(struct ht_node, processes)))
        return errno;
    struct ht_node *node = mmap(NULL, sizeof *node, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (node == MAP_FAILED)
        return errno;
    madvise(node, sizeof *node, MADV_DONTDUMP);
    int error = enter(node, fd);
    if (error) {
        ht_node = NULL;
        munmap(node, sizeof *node);
    }
    return error;
}

static int join_shared(void)
{
    char prefix[40];
    struct rlimit limit;
    int error = EAGAIN;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof *ht_node)
        return EFBIG; /* and SIGXFSZ, if it were tried */
    uint64_t key = ht_hash_string(ht_hash_string(MAGIC, ht_identity.launch.job), ht_identity.host);
    key = ht_hash_string(key ^ ht_identity.launch.run ^ ht_identity.launch.instance, ht_settings.dir);
    HT_FORMAT(prefix, "hangtrap-%ld-", (long)geteuid());
    HT_FORMAT(path, DIRECTORY "/%s%lx", prefix, key);
    for (int tries = 0; error == EAGAIN && tries < 100; tries++) {
        ht_sleep_ms(tries ? 2 : 0);
        ht_each_entry(DIRECTORY, sweep, prefix);
        int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
        if (fd < 0)
            return errno;
        error = attach(fd);
        close(fd);
    }
    return error;
}

/* Replacing the mapping in place keeps other threads' pointers into it valid. */
static bool map_private(void)
{
    void *node = mmap(ht_node, sizeof *ht_node, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (ht_node ? MAP_FIXED : 0), -1, 0);
    if (node == MAP_FAILED)
        return false;
    madvise(node, sizeof *ht_node, MADV_NOHUGEPAGE);
    ht_node = node;
    return true;
}

static void start_private(void)
{
    ht_node->magic = MAGIC;
    ht_node->nonce = nonce;
    ht_node->used = ht_table_index() + 1;
    fill_entry();
}

bool ht_table_join(void)
{
    struct ht_task task;
    struct stat status;

    start_time = ht_task_read(ht_identity.pid, ht_identity.pid, &task) ? task.start_time : 0;
    pid_namespace = stat("/proc/thread-self/ns/pid", &status) == 0 ? status.st_ino : 0;
    nonce = (uint64_t)ht_now_us() << 22 ^ (uint64_t)ht_identity.pid;

    int error = join_shared();
    shared = error == 0;
    if (shared) {
        nonce = ht_node->nonce;
    } else {
        if (!map_private())
            return false;
        ht_process = ht_node->processes;
        start_private();
    }
    ht_prefault(ht_node, offsetof(struct ht_node, processes));
    ht_prefault(ht_process, sizeof *ht_process);
    errno = error;
    return true;
}

static bool go_private(void)
{
    if (!HT_SWAP(shared, false))
        return true; /* another thread is at it */
    if (!map_private())
        return false;
    start_private();
    unlink(path);
    HT_STORE(damaged, true);
    return true;
}

const char *ht_table_check(void)
{
    if (HT_LOAD(ht_node->magic) != MAGIC || ht_node->nonce != nonce || ht_process->pid != ht_identity.pid)
        go_private();
    return HT_SWAP(damaged, false) ? path : NULL;
}

bool ht_table_repair(uintptr_t address)
{
    return ht_node && address - (uintptr_t)ht_node < sizeof *ht_node && go_private();
}

void ht_table_forget(void)
{
    /* Not unmapped: a wrapper that the fork happened in may still count its call. */
    if (ht_node)
        map_private();
    ht_node = NULL;
    shared = false;
}

bool ht_table_leave(void)
{
    HT_SWAP(ht_process->status, HT_STATUS_EXITED);
    uint32_t joins = HT_LOAD(ht_node->joins);
    HT_EACH_PROCESS (other)
        if (ht_is_running(other) && ht_life_of(other) != HT_LIFE_GONE)
            return false;
    if (joins & CLOSED || !HT_CAS(ht_node->joins, joins, joins | CLOSED))
        return false;
    if (ht_table_is_shared())
        unlink(path);
    return true;
}

/* Returns the cell that holds `key` or is free for it, or NULL if the set is too full. */
static uint64_t *cell_for(uint64_t key)
{
    for (uint64_t i = 0; ht_node && i < PROBES; i++) {
        uint64_t *cell = &ht_node->once[(key + i) % HT_MAX_ONCE], found = HT_LOAD(*cell);
        if (found == key || found == 0)
            return cell;
    }
    return NULL;
}

bool ht_once_has(uint64_t key)
{
    const uint64_t *cell = cell_for(key);
    return cell && HT_LOAD(*cell) == key;
}

bool ht_once_add(uint64_t key)
{
    for (uint64_t *cell; (cell = cell_for(key));) {
        if (HT_CAS(*cell, 0, key))
            return true;
        if (HT_LOAD(*cell) == key)
            return false;
    }
    return true;
}

void ht_process_set_rank(int rank, int size)
{
    /* An MPI that did not understand the launcher would make every process rank 0. */
    if (size == 1 && (ht_identity.launch.size > 1 || ht_identity.launch.rank > 0))
        return;
    ht_identity.launch.rank = ht_process->rank = rank;
    ht_identity.launch.size = size;
}

const char *ht_semaphore_name(enum ht_semaphore which)
{
    return which == HT_SEMAPHORE_REGISTER ? "register" : "context";
}

void ht_count_exactly(unsigned id, bool failed)
{
    for (unsigned step = 0; step < HT_MAX_COUNTS; step++) {
        struct ht_count *count = &ht_process->counts[(id + step) % HT_MAX_COUNTS];
        if (HT_LOAD(count->id) == id || HT_CAS(count->id, 0, id) || HT_LOAD(count->id) == id) {
            HT_ADD(count->count, 1);
            HT_ADD(count->failed, failed);
            return;
        }
    }
}

void ht_table_unmap(void)
{
    munmap(ht_node, sizeof *ht_node);
    ht_node = NULL;
}
