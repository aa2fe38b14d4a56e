#include "shim/base/system.h"

#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int64_t ht_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t ht_now_ms(void)
{
    return ht_now_us() / 1000;
}

int64_t ht_wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int ht_gettid(void)
{
    return (int)syscall(SYS_gettid);
}

void ht_futex_wait(uint32_t *word, uint32_t value, int64_t milliseconds)
{
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    if (milliseconds > 0 && syscall(SYS_futex, word, FUTEX_WAIT, value, &limit, NULL, 0) < 0 &&
        errno == EFAULT)
        syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &limit, NULL);
}

void ht_futex_wake(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void ht_futex_ring(uint32_t *word)
{
    HT_ADD(*word, 1);
    ht_futex_wake(word);
}

bool ht_await(uint32_t *word, uint32_t value, int64_t milliseconds)
{
    for (int64_t deadline = ht_now_ms() + milliseconds;;) {
        uint32_t seen = HT_LOAD(*word);
        int64_t left = deadline - ht_now_ms();
        if ((int32_t)(seen - value) >= 0)
            return true;
        if (left <= 0)
            return false;
        ht_futex_wait(word, seen, left);
    }
}

void ht_sleep_ms(int64_t milliseconds)
{
    uint32_t never = 0;
    ht_await(&never, 1, milliseconds);
}

void ht_each_line(const char *path, bool (*visit)(char *line, void *context), void *context)
{
    char chunk[2048], line[1024];
    size_t length = 0;
    bool more = true;
    long got, fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return;
    while (more && (got = syscall(SYS_read, fd, chunk, sizeof chunk)) > 0)
        for (long i = 0; more && i < got; i++) {
            if (chunk[i] == '\n') { /* NOLINT(clang-analyzer-core.*): the kernel filled it */
                line[length] = '\0';
                length = 0;
                more = visit(line, context);
            } else if (length < sizeof line - 1) {
                line[length++] = chunk[i];
            }
        }
    line[length] = '\0';
    if (more && length)
        visit(line, context);
    syscall(SYS_close, fd);
}

struct keyed_number {
    const char *key;
    int base;
    uint64_t value;
};

static bool take_number(char *line, void *context)
{
    struct keyed_number *number = context;

    if (!ht_starts_with(line, number->key))
        return true;
    number->value = strtoull(line + strlen(number->key), NULL, number->base);
    return false;
}

uint64_t ht_file_number(const char *path, const char *key, int base, uint64_t missing)
{
    struct keyed_number number = {key, base, missing};

    ht_each_line(path, take_number, &number);
    return number.value;
}

uint64_t ht_thread_sleeps(int tid)
{
    char path[64];
    return ht_file_number(HT_FORMAT(path, "/proc/self/task/%d/status", tid), "voluntary_ctxt_switches:", 10,
                          UINT64_MAX);
}

bool ht_thread_accepts(int tid, int signal)
{
    char path[64];
    return !(ht_file_number(HT_FORMAT(path, "/proc/self/task/%d/status", tid), "SigBlk:", 16, UINT64_MAX) >>
                 (signal - 1) &
             1);
}

const char *ht_errno_name(int error)
{
#define NAMED(code) \
    {               \
        code, #code \
    }
    static const struct {
        int code;
        char name[16];
    } names[] = {
        NAMED(EPERM),    NAMED(ENOENT),    NAMED(EINTR),     NAMED(EIO),          NAMED(ENXIO),
        NAMED(E2BIG),    NAMED(EBADF),     NAMED(EAGAIN),    NAMED(ENOMEM),       NAMED(EACCES),
        NAMED(EFAULT),   NAMED(EBUSY),     NAMED(EEXIST),    NAMED(ENODEV),       NAMED(ENOTDIR),
        NAMED(EISDIR),   NAMED(EINVAL),    NAMED(ENFILE),    NAMED(EMFILE),       NAMED(EFBIG),
        NAMED(ENOSPC),   NAMED(EROFS),     NAMED(ERANGE),    NAMED(ENOSYS),       NAMED(ELOOP),
        NAMED(EIDRM),    NAMED(ESTALE),    NAMED(EDQUOT),    NAMED(EOPNOTSUPP),   NAMED(ENOEXEC),
        NAMED(ENOTCONN), NAMED(ETIMEDOUT), NAMED(EOVERFLOW), NAMED(ENAMETOOLONG), NAMED(EPROTONOSUPPORT)};
#undef NAMED
    static __thread char unknown[20];

    for (size_t i = 0; i < HT_COUNT(names); i++)
        if (names[i].code == error)
            return names[i].name;
    return HT_FORMAT(unknown, "errno %d", error);
}

void ht_prefault(void *memory, size_t size)
{
    char *bytes = memory;
    for (size_t at = 0; at < size; at += 4096)
        __atomic_fetch_add((volatile char *)bytes + at, 0, __ATOMIC_RELAXED);
    __atomic_fetch_add((volatile char *)bytes + size - 1, 0, __ATOMIC_RELAXED);
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? (int64_t)time.tv_sec * 1000000000 + time.tv_nsec : 0;
}

clockid_t ht_thread_clock(int tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | 6); /* the kernel's encoding */
}

int64_t ht_thread_cpu_ns(int tid)
{
    return read_clock(ht_thread_clock(tid));
}

int64_t ht_process_cpu_ns(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}
