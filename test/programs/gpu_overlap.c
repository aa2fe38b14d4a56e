/* Eight processes register at once, 20 times. It prints how many registrations reached the driver, and how
 * many did so while another was there. With WITNESS it is the library that counts them, between shim and
 * driver. */
#include "burst.h"
#include "gpu_context.h"

#include <dlfcn.h>

struct tally {
    int inside, entered, overlapped;
};

#ifdef WITNESS
struct tally *tally;

CUresult cuMemHostRegister(void *at, size_t length, unsigned flags)
{
    __typeof__(cuMemHostRegister) *next = dlsym(RTLD_NEXT, "cuMemHostRegister_v2");

    __sync_fetch_and_add(&tally->entered, 1);
    __sync_fetch_and_add(&tally->overlapped, __sync_fetch_and_add(&tally->inside, 1) > 0);
    CUresult result = next(at, length, flags);
    __sync_fetch_and_sub(&tally->inside, 1);
    return result;
}
#else
#define SIZE (8 << 20)

extern struct tally *tally;
static void *pages;

static void register_often(int rank, pthread_barrier_t *barrier)
{
    (void)rank;
    make_context();
    for (int round = 0; round < 20; round++) {
        pthread_barrier_wait(barrier);
        MUST(cuMemHostRegister(pages, SIZE, 0));
        MUST(cuMemHostUnregister(pages));
    }
}

int main(void)
{
    tally = map_touched(sizeof *tally, MAP_SHARED);
    pages = map_touched(SIZE, MAP_SHARED);
    int failed = burst(register_often);
    printf("%d %d\n", tally->entered, tally->overlapped);
    return failed;
}
#endif
