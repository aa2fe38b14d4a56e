#include "shim/pin/range.h"

#include "common/text.h"
#include "shim/base/mappings.h"
#include "shim/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A line of /proc/self/maps takes about a microsecond, and there may be tens of thousands. So lines are read
 * on credit, of which each page that is pinned earns one. Counting them, not time, keeps a busy node from
 * changing the answer. */
#define FIRST_LINES 20000
#define MOST_PAGES 65536 /* for a larger range, the lines are quicker to read than its pages */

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
    uintptr_t next, end; /* what has not been looked at yet */
    unsigned traits;
    int64_t mappings; /* that were read */
};

static bool take_mapping(const struct ht_mapping *mapping, void *context)
{
    struct walk *walk = context;

    walk->mappings++;
    if (mapping->start <= walk->next && walk->next < mapping->end) {
        walk->traits |= (mapping->permissions[0] != 'r') * HT_RANGE_UNREADABLE |
                        (mapping->permissions[1] != 'w') * HT_RANGE_READ_ONLY |
                        (mapping->permissions[3] != 'p') * HT_RANGE_SHARED |
                        mapping->has_file * HT_RANGE_FILE;
        walk->next = mapping->end;
    }
    return mapping->end <= walk->next && walk->next < walk->end;
}

unsigned ht_range_traits(uintptr_t address, size_t length)
{
    struct walk walk = {.next = address, .end = address + length < address ? UINTPTR_MAX : address + length};

    ht_each_mapping(take_mapping, &walk);
    return walk.traits | (walk.mappings && walk.next < walk.end ? HT_RANGE_UNMAPPED : 0);
}

/* Not open(2), which is a cancellation point. */
static long open_file(const char *path)
{
    return syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static bool take_answer(const struct query *query, struct walk *walk)
{
    struct ht_mapping mapping = {query->start, query->end, .has_file = query->inode};

    mapping.permissions[0] = query->flags & READABLE ? 'r' : '-';
    mapping.permissions[1] = query->flags & WRITABLE ? 'w' : '-';
    mapping.permissions[3] = query->flags & SHARED ? 's' : 'p';
    return take_mapping(&mapping, walk);
}

/* Returns false if the kernel has no such query. */
static bool ask_for_mappings(struct walk *walk)
{
    long fd = open_file("/proc/thread-self/maps"), result;
    struct query query;

    if (fd < 0)
        return true;
    do {
        query = (struct query){.size = sizeof query, .address = walk->next};
        result = syscall(SYS_ioctl, fd, QUERY, &query);
    } while (result == 0 && take_answer(&query, walk));
    bool known = result == 0 || errno == ENOENT || errno == ESRCH;
    syscall(SYS_close, fd);
    return known;
}

/* Passes the pages that are anonymous. Returns true if it stopped at one that has not been touched. */
static bool read_pages(struct walk *walk)
{
    uintptr_t size = (uintptr_t)getpagesize();
    long fd = open_file("/proc/thread-self/pagemap");
    uint64_t entries[1024], last = 0;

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

/* Before Linux 6.11. */
static void read_pages_and_mappings(struct walk *walk)
{
    static int64_t credit = FIRST_LINES;
    int64_t pages = (int64_t)((walk->end - walk->next - 1) / (uintptr_t)getpagesize() + 1);
    bool may_read = HT_ADD(credit, pages) > 0;

    if ((pages > MOST_PAGES || read_pages(walk)) && may_read) {
        ht_each_mapping(take_mapping, walk);
        HT_ADD(credit, -walk->mappings);
    }
}

bool ht_range_is_private(uintptr_t address, size_t length, bool writes)
{
    static bool is_old_kernel;
    struct walk walk = {.next = address, .end = address + length};

    if (!address || walk.end <= address)
        return false;
    if (HT_LOAD(is_old_kernel) || !ask_for_mappings(&walk)) {
        HT_STORE(is_old_kernel, true);
        read_pages_and_mappings(&walk);
    }
    /* GPU memory looks unreadable. */
    return walk.next >= walk.end && !(walk.traits & (HT_RANGE_SHARED | HT_RANGE_UNREADABLE)) &&
           (!(walk.traits & HT_RANGE_FILE) || (writes && !(walk.traits & HT_RANGE_READ_ONLY)));
}
