/* Prints what the shim makes of each kind of range, after it has been held up while judging others; or, given
 * a number of mappings to add, the microseconds that it takes for one. */
#include "shim/pin/range.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SIZE ((size_t)4 << 20)
#define PAGE ((size_t)getpagesize())

static char *map(char *at, size_t size, int flags, int fd)
{
    return mmap(at, size, PROT_READ | PROT_WRITE, flags | (at ? MAP_FIXED : 0) | (fd < 0 ? MAP_ANONYMOUS : 0),
                fd, 0);
}

static void show(const char *name, const char *range, bool writes)
{
    printf("%s %d\n", name, ht_range_is_private((uintptr_t)range + 1, SIZE - 1, writes));
}

static volatile sig_atomic_t naps;

static void nap(int signal __attribute__((unused)))
{
    poll(NULL, 0, 30);
    naps++;
}

/* As a process is that loses its core on a busy node. */
static void be_held_up(void)
{
    char *untouched = map(NULL, PAGE, MAP_PRIVATE, -1);

    signal(SIGALRM, nap);
    for (int round = 0; round < 10; round++) {
        ualarm(100, 0);
        for (int i = 0; i < 20 && naps == round; i++)
            ht_range_is_private((uintptr_t)untouched, PAGE, true);
    }
    ualarm(0, 0);
}

static void show_kinds(void)
{
    int file = memfd_create("file", 0);
    char *range = map(NULL, SIZE, MAP_PRIVATE, -1);

    if (ftruncate(file, SIZE) != 0)
        exit(2);
    be_held_up();
    show("untouched", range, true);
    show("touched", memset(range, 1, SIZE), false);
    mprotect(range + PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    show("in_three_mappings", range, true);
    map(range + SIZE - 2 * PAGE, PAGE, MAP_SHARED, -1);
    show("with_a_shared_page", range, true);
    munmap(range + SIZE - 2 * PAGE, PAGE);
    show("with_a_hole", range, true);
    show("shared", map(range, SIZE, MAP_SHARED, -1), true);
    show("shared_and_touched", memset(range, 1, SIZE), true);
    show("shared_file", map(range, SIZE, MAP_SHARED, file), true);
    show("file_to_copy", map(range, SIZE, MAP_PRIVATE, file), true);
    show("file_to_read", range, false);
    mprotect(map(range, SIZE, MAP_PRIVATE, -1), SIZE, PROT_NONE);
    show("like_gpu_memory", range, true);

    size_t huge = (size_t)1 << 29;
    range = map(NULL, huge, MAP_PRIVATE | MAP_NORESERVE, -1);
    printf("huge %d\n", ht_range_is_private((uintptr_t)range, huge, true));
    map(range + huge / 2, PAGE, MAP_SHARED, -1);
    printf("huge_with_a_shared_page %d\n", ht_range_is_private((uintptr_t)range, huge, true));
}

static void time_ranges(long mappings)
{
    enum { TIMES = 50000 };
    char *ranges[] = {map(NULL, PAGE, MAP_PRIVATE | MAP_POPULATE, -1),
                      map(NULL, PAGE, MAP_SHARED | MAP_POPULATE, -1), map(NULL, PAGE, MAP_PRIVATE, -1)};

    for (long i = 0; i < mappings; i++)
        mprotect(map(NULL, PAGE, MAP_PRIVATE, -1), PAGE, i % 2 ? PROT_READ : PROT_NONE);
    for (size_t kind = 0; kind < 3; kind++) {
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        for (int i = 0; i < TIMES; i++)
            ht_range_is_private((uintptr_t)ranges[kind], PAGE, true);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        printf("%f\n",
               ((double)(end.tv_sec - start.tv_sec) * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3) /
                   TIMES);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1)
        time_ranges(strtol(argv[1], NULL, 10));
    else
        show_kinds();
    return 0;
}
