/* usage: verbs_race FILE PROCESSES ROUNDS BYTES [mutex]
 * One of several processes that meet, and then all register the same fresh, touched pages of FILE. With
 * "mutex" they take turns under a bare lock. Prints its failures and the median seconds of a round. */
#include "test/programs/verbs_common.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { HEADER = 65536, MAX_ROUNDS = 1000 };

struct header {
    int arrivals;
    pthread_mutex_t mutex;
    double began[MAX_ROUNDS][2]; /* by whoever completed each meeting */
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void meet(struct header *header, int processes, double *completed)
{
    int arrived = __atomic_add_fetch(&header->arrivals, 1, __ATOMIC_SEQ_CST);
    int goal = (arrived + processes - 1) / processes * processes;

    if (arrived == goal) {
        if (completed)
            *completed = now();
        syscall(SYS_futex, &header->arrivals, FUTEX_WAKE, INT_MAX);
    }
    while ((arrived = __atomic_load_n(&header->arrivals, __ATOMIC_SEQ_CST)) < goal)
        syscall(SYS_futex, &header->arrivals, FUTEX_WAIT, arrived, NULL);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    if (argc < 5 || atoi(argv[3]) < 1 || atoi(argv[3]) > MAX_ROUNDS)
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
    pthread_mutexattr_t shared;
    double seconds[MAX_ROUNDS];

    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&header->mutex, &shared); /* by everyone, before anyone uses it */
    meet(header, processes, NULL);
    unlink(argv[1]);

    for (int round = 0; round < rounds; round++) {
        char *pages = (char *)header + HEADER + bytes * (size_t)round;
        for (size_t at = 0; at < bytes; at += 4096)
            pages[at] = 1;
        meet(header, processes, &header->began[round][0]);
        if (argc > 5)
            pthread_mutex_lock(&header->mutex);
        struct ibv_mr *mr = ibv_reg_mr(pd, pages, bytes, IBV_ACCESS_LOCAL_WRITE); /* racing */
        if (argc > 5)
            pthread_mutex_unlock(&header->mutex);
        meet(header, processes, &header->began[round][1]);
        if (mr)
            ibv_dereg_mr(mr);
        else
            failed++;
    }
    meet(header, processes, NULL);
    for (int round = 0; round < rounds; round++)
        seconds[round] = header->began[round][1] - header->began[round][0];
    qsort(seconds, (size_t)rounds, sizeof *seconds, by_value);
    printf("failed=%d seconds=%.9f\n", failed, seconds[rounds / 2]);
    return failed != 0;
}
