/* usage: verbs_race FILE PROCESSES ROUNDS BYTES
 * One of several processes that meet, and then all register the same fresh, touched pages of FILE. Prints how
 * often that failed. */
#include "test/programs/verbs_common.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HEADER = 65536 };

struct header {
    int arrivals;
};

static void meet(struct header *header, int processes)
{
    int arrived = __atomic_add_fetch(&header->arrivals, 1, __ATOMIC_SEQ_CST);
    int goal = (arrived + processes - 1) / processes * processes;

    if (arrived == goal)
        syscall(SYS_futex, &header->arrivals, FUTEX_WAKE, INT_MAX);
    while ((arrived = __atomic_load_n(&header->arrivals, __ATOMIC_SEQ_CST)) < goal)
        syscall(SYS_futex, &header->arrivals, FUTEX_WAIT, arrived, NULL);
}

int main(int argc, char **argv)
{
    if (argc < 5 || atoi(argv[3]) < 1)
        errx(2, "bad arguments");
    int processes = atoi(argv[2]), rounds = atoi(argv[3]), failed = 0;
    size_t bytes = strtoul(argv[4], NULL, 0), total = HEADER + bytes * (size_t)rounds;
    int file = open(argv[1], O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, (off_t)total) != 0)
        err(2, "%s", argv[1]);
    struct header *header = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (header == MAP_FAILED)
        err(2, "mmap");
    struct ibv_pd *pd = open_domain();

    meet(header, processes);
    unlink(argv[1]);

    for (int round = 0; round < rounds; round++) {
        char *pages = (char *)header + HEADER + bytes * (size_t)round;
        for (size_t at = 0; at < bytes; at += 4096)
            pages[at] = 1;
        meet(header, processes);
        struct ibv_mr *mr = ibv_reg_mr(pd, pages, bytes, IBV_ACCESS_LOCAL_WRITE); /* racing */
        meet(header, processes);
        if (mr)
            ibv_dereg_mr(mr);
        else
            failed++;
    }
    meet(header, processes);
    printf("%d\n", failed);
    return failed != 0;
}
