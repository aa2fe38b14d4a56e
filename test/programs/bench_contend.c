/* usage: bench_contend ROUNDS
 * Eight processes register 8 MiB each on a real adapter; see bench_burst.h. */
#include "bench_burst.h"
#include "verbs_common.h"

static struct ibv_pd *pd;
static struct ibv_mr *mr;
static __typeof__(ibv_reg_mr_iova2) *unwrapped_pin; /* ibv_reg_mr would reach this one's wrapper */
static __typeof__(ibv_dereg_mr) *unwrapped_unpin;
static int rounds;

static void pin(int wrapped, void *pages, size_t size)
{
    mr = wrapped ? ibv_reg_mr(pd, pages, size, IBV_ACCESS_LOCAL_WRITE)
                 : unwrapped_pin(pd, pages, size, (uintptr_t)pages, IBV_ACCESS_LOCAL_WRITE);
    if (!mr)
        err(1, "ibv_reg_mr");
}

static void unpin(int wrapped, void *pages)
{
    (void)pages;
    (wrapped ? ibv_dereg_mr : unwrapped_unpin)(mr);
}

static void contend(int rank, pthread_barrier_t *barrier)
{
    pd = open_domain();
    time_bursts(rank, barrier, 8 << 20, rounds);
}

int main(int argc, char **argv)
{
    rounds = atoi(argv[argc - 1]);
    unwrapped_pin = from_library("libibverbs.so.1", "ibv_reg_mr_iova2", 0);
    unwrapped_unpin = from_library("libibverbs.so.1", "ibv_dereg_mr", 0);
    return timed_burst(contend);
}
