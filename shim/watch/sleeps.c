#include "shim/watch/sleeps.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/watch/locks.h"
#include "shim/watch/peers.h"
#include "shim/watch/sockets.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_POLLED 64

static const struct syscall_info {
    long number;
    char name[16];
    enum { NO_FILE, DESCRIPTOR, SECOND_IS_PATH, POLLED, SELECTED } file;
} syscalls[] = {
#define CALL(name, file)        \
    {                           \
        SYS_##name, #name, file \
    }
    CALL(read, DESCRIPTOR),
    CALL(write, DESCRIPTOR),
    CALL(pread64, DESCRIPTOR),
    CALL(pwrite64, DESCRIPTOR),
    CALL(readv, DESCRIPTOR),
    CALL(writev, DESCRIPTOR),
    CALL(ioctl, DESCRIPTOR),
    CALL(fsync, DESCRIPTOR),
    CALL(fdatasync, DESCRIPTOR),
    CALL(flock, DESCRIPTOR),
    CALL(fcntl, DESCRIPTOR),
    CALL(recvfrom, DESCRIPTOR),
    CALL(recvmsg, DESCRIPTOR),
    CALL(sendto, DESCRIPTOR),
    CALL(sendmsg, DESCRIPTOR),
    CALL(connect, DESCRIPTOR),
    CALL(accept, DESCRIPTOR),
    CALL(accept4, DESCRIPTOR),
    CALL(getdents64, DESCRIPTOR),
    CALL(ftruncate, DESCRIPTOR),
    CALL(openat, SECOND_IS_PATH),
    CALL(newfstatat, SECOND_IS_PATH),
    CALL(statx, SECOND_IS_PATH),
    CALL(futex, NO_FILE),
    CALL(nanosleep, NO_FILE),
    CALL(clock_nanosleep, NO_FILE),
    CALL(ppoll, POLLED),
    CALL(pselect6, SELECTED),
    CALL(epoll_pwait, NO_FILE),
    CALL(wait4, NO_FILE),
    CALL(waitid, NO_FILE),
    CALL(semtimedop, NO_FILE),
    CALL(mmap, NO_FILE),
    CALL(munmap, NO_FILE),
    CALL(clone, NO_FILE),
    CALL(rt_sigsuspend, NO_FILE),
    CALL(rt_sigtimedwait, NO_FILE),
    CALL(restart_syscall, NO_FILE),
#ifdef SYS_poll
    CALL(poll, POLLED),
    CALL(select, SELECTED),
    CALL(epoll_wait, NO_FILE),
    CALL(pause, NO_FILE),
    CALL(vfork, NO_FILE),
#endif
#undef CALL
};

/* These two return the first descriptor that the call waits for, or -1, and count them all. */
static int first_polled(const uintptr_t *arguments, int *count)
{
    struct pollfd polled[MAX_POLLED];
    size_t length = arguments[1] < MAX_POLLED ? arguments[1] : MAX_POLLED;
    int first = -1;

    for (size_t i = ht_peek(arguments[0], polled, length * sizeof polled[0]) ? length : 0; i-- > 0;)
        if (polled[i].fd >= 0 && ++*count)
            first = polled[i].fd;
    return first;
}

static int first_selected(const uintptr_t *arguments, int *count)
{
    unsigned char sets[2][FD_SETSIZE / 8] = {{0}};
    int limit = (unsigned)arguments[0] < FD_SETSIZE ? (int)arguments[0] : FD_SETSIZE, first = -1;

    for (int i = 0; i < 2; i++) /* those to read, and those to write */
        ht_peek(arguments[1 + i], sets[i], (size_t)(limit + 7) / 8);
    for (int fd = limit; fd-- > 0;)
        if ((sets[0][fd / 8] | sets[1][fd / 8]) >> fd % 8 & 1 && ++*count)
            first = fd;
    return first;
}

static void describe_descriptor(struct ht_text *json, int tid, int fd, bool in_pipe, int64_t deadline)
{
    char path[64], file[512] = "";
    struct stat link;

    if (readlink(HT_FORMAT(path, "/proc/self/task/%d/fd/%d", tid, fd), file, sizeof file - 1) <= 0)
        return;
    ht_json_string(json, "file", file);
    ht_json_int(json, "fd", fd);
    if (ht_now_ms() >= deadline)
        return;
    if (ht_starts_with(file, "socket:[")) {
        unsigned long peer = ht_json_socket(json, strtoul(file + strlen("socket:["), NULL, 10));
        if (peer)
            ht_json_peers(json, HT_FORMAT(file, "socket:[%ld]", (long)peer), S_IRUSR | S_IWUSR, deadline);
    } else if ((in_pipe || ht_starts_with(file, "pipe:[")) && lstat(path, &link) == 0) {
        ht_json_peers(json, file, link.st_mode & S_IRUSR ? S_IWUSR : S_IRUSR, deadline);
    }
}

static void describe_file(struct ht_text *json, int tid, const struct syscall_info *info,
                          const uintptr_t *arguments, bool in_pipe, int64_t deadline)
{
    char path[512];
    int count = 0;
    int fd = info->file == DESCRIPTOR             ? (int)arguments[0]
             : info->file == POLLED && deadline   ? first_polled(arguments, &count)
             : info->file == SELECTED && deadline ? first_selected(arguments, &count)
                                                  : -1;

    if (info->file == SECOND_IS_PATH && ht_peek_string(NULL, arguments[1], path, sizeof path) && path[0])
        ht_json_string(json, "file", path);
    if (count > 1)
        ht_json_int(json, "descriptors", count);
    if (fd >= 0)
        describe_descriptor(json, tid, fd, in_pipe, deadline);
}

void ht_json_sleep(struct ht_text *json, int tid, const struct ht_capture *capture, int64_t deadline)
{
    const struct syscall_info *info = syscalls;
    char path[64], wchan[128], number[24];
    long call = capture->syscall;

    if (ht_read_file(HT_FORMAT(path, "/proc/self/task/%d/wchan", tid), wchan, sizeof wchan) > 1 &&
        strcmp(capture->how, "proc") == 0)
        ht_json_string(json, "wchan", wchan);
    if (call < 0)
        return;
    while (info < syscalls + HT_COUNT(syscalls) && info->number != call)
        info++;
    if (info == syscalls + HT_COUNT(syscalls)) {
        ht_json_string(json, "syscall", HT_FORMAT(number, "%ld", call));
        return;
    }
    ht_json_string(json, "syscall", info->name);
    describe_file(json, tid, info, capture->arguments, strstr(wchan, "pipe"), deadline);
    if (call == SYS_flock || call == SYS_fcntl)
        ht_json_lock_wait(json, tid, call == SYS_fcntl, capture->arguments);
    if (call == SYS_futex)
        ht_json_futex_wait(json, capture->arguments);
    if (call == SYS_wait4 || call == SYS_waitid)
        ht_json_int(json, "child", (int)capture->arguments[call == SYS_waitid]);
    if (ht_now_ms() < deadline)
        ht_json_children(json, deadline);
}

void ht_sleep_from(const struct ht_registers *registers, struct ht_capture *capture)
{
    uint32_t instruction;

    if (ht_peek(registers->value[HT_REG_PC], &instruction, sizeof instruction))
        capture->syscall = ht_arch_system_call(registers, instruction, capture->arguments);
}
