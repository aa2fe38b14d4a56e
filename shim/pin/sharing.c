#include "shim/pin/sharing.h"

#include "common/text.h"
#include "shim/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Reading all of /proc/self/maps can take milliseconds, so it is done only within this budget. */
#define FIRST_READS_US 20000
#define EACH_RANGE_US 1

/* PROCMAP_QUERY of Linux 6.11, which the headers of a build host may lack. */
struct query {
    uint64_t size, query_flags, address, start, end, flags, page_size, offset, inode, unused[4];
};
#define QUERY _IOWR('f', 17, struct query)
enum { READABLE = 1, WRITABLE = 2, SHARED = 8 };

/* Bits of an entry of /proc/self/pagemap. */
#define PRESENT (UINT64_C(1) << 63)
#define SWAPPED (UINT64_C(1) << 62)
#define FILE_OR_SHARED (UINT64_C(1) << 61)

struct walk {
    uintptr_t next, end; /* what is not known to be private yet */
    bool writes;
};

/* Takes the mapping that holds `next`. Returns true if the walk must go on. GPU memory looks unreadable. */
static bool pass(struct walk *walk, uintptr_t end, uint64_t flags, bool has_file)
{
    if (flags & SHARED || !(flags & READABLE) || (has_file && !(walk->writes && flags & WRITABLE)))
        return false;
    walk->next = end;
    return end < walk->end;
}

/* Not open(2), which is a cancellation point. */
static long open_file(const char *path)
{
    return syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

/* Returns false if the kernel has no such query. */
static bool ask_for_mappings(struct walk *walk)
{
    long fd = open_file("/proc/self/maps"), result;
    struct query query;

    if (fd < 0)
        return true;
    do {
        query = (struct query){.size = sizeof query, .address = walk->next};
        result = syscall(SYS_ioctl, fd, QUERY, &query);
    } while (result == 0 && pass(walk, query.end, query.flags, query.inode));
    bool known = result == 0 || errno == ENOENT || errno == ESRCH;
    syscall(SYS_close, fd);
    return known;
}

/* Passes the pages that are anonymous. Returns true if it stopped at one that has not been touched. */
static bool read_pages(struct walk *walk)
{
    uintptr_t size = (uintptr_t)getpagesize();
    long fd = open_file("/proc/self/pagemap");
    uint64_t entries[256] = {0}, last = 0;

    for (bool more = fd >= 0; more && walk->next < walk->end;) {
        uintptr_t page = walk->next / size, left = (walk->end - 1) / size + 1 - page;
        size_t count = left < HT_COUNT(entries) ? left : HT_COUNT(entries);
        more = syscall(SYS_pread64, fd, entries, count * sizeof last, page * sizeof last) ==
               (long)(count * sizeof last);
        for (size_t i = 0; more && i < count; i++) {
            last = entries[i];
            more = last & (PRESENT | SWAPPED) && !(last & FILE_OR_SHARED);
            walk->next = more ? (page + i + 1) * size : walk->next;
        }
    }
    if (fd >= 0)
        syscall(SYS_close, fd);
    return walk->next < walk->end && !(last & FILE_OR_SHARED);
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
static bool read_mapping(char *line, void *context)
{
    struct walk *walk = context;
    uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + (*line == '-'), &line, 16);

    if (end <= walk->next)
        return true;
    const char *minor = strchr(line, ':'), *inode = minor ? strchr(minor, ' ') : NULL;
    if (start > walk->next || !inode || minor - line < 5)
        return false;
    return pass(walk, end,
                (line[1] == 'r') * READABLE | (line[2] == 'w') * WRITABLE | (line[4] != 'p') * SHARED,
                strtoull(inode, NULL, 10));
}

bool ht_range_is_private(uintptr_t address, size_t length, bool writes)
{
    static bool is_old_kernel;
    static int64_t budget_us = FIRST_READS_US;
    struct walk walk = {address, address + length, writes};

    if (!address || walk.end <= address)
        return false;
    if (!HT_LOAD(is_old_kernel) && ask_for_mappings(&walk))
        return walk.next >= walk.end;
    HT_STORE(is_old_kernel, true);
    bool may_read = HT_ADD(budget_us, EACH_RANGE_US) > 0;
    if (read_pages(&walk) && may_read) {
        int64_t start = ht_now_us();
        ht_each_line("/proc/self/maps", read_mapping, &walk);
        HT_ADD(budget_us, start - ht_now_us());
    }
    return walk.next >= walk.end;
}
