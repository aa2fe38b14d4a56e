/* Prints the microseconds of one registration and its inverse, in the fastest of a few batches, beside
 * so many live ones that the ledger is nearly full. Built with
 * -DLIBRARY, this is a libibverbs that does nothing, which leaves only the shim's share to be measured. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <time.h>

#ifdef LIBRARY
#pragma GCC diagnostic ignored "-Wunused-parameter"
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                unsigned access)
{
    return address; /* a region of its own for each address, which takes no memory */
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    return 0;
}
#else
enum { BATCHES = 20, TIMES = 5000, LIVE = 4000 };

int main(void)
{
    static char page[4096];
    double best = 1e9;

    for (int i = 1; i <= LIVE; i++)
        ibv_reg_mr_iova2(NULL, page + i, 1, 0, IBV_ACCESS_LOCAL_WRITE);
    for (int batch = 0; batch < BATCHES; batch++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < TIMES; i++)
            ibv_dereg_mr(ibv_reg_mr_iova2(NULL, page, sizeof page, 0, IBV_ACCESS_LOCAL_WRITE));
        clock_gettime(CLOCK_MONOTONIC, &end);
        double each =
            (double)((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / TIMES;
        best = each < best ? each : best;
    }
    printf("%.4f\n", best / 1000);
    return 0;
}
#endif
