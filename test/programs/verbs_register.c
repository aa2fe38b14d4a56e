/* usage: verbs_register MODE [ARGUMENT]
 * Registers memory in the way that MODE names, prints the outcome, and exits with 1 if that failed. */
#include "test/programs/verbs_common.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef WITH_CUDA
#include "test/programs/fake_cuda.h"
#endif

enum { BYTES = 1 << 20, PAGE = 4096, WRITE = IBV_ACCESS_LOCAL_WRITE };

static struct ibv_pd *pd;
static const char *argument;

static char *map(size_t length, int protection, int file)
{
    char *memory =
        mmap(NULL, length, protection, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        err(2, "mmap");
    return memory;
}

static char *fresh(void)
{
    return map(BYTES, PROT_READ | PROT_WRITE, -1);
}

static int outcome(const char *name, bool succeeded)
{
    printf("%s: %s\n", name, succeeded ? "ok" : strerror(errno));
    return !succeeded;
}

static __attribute__((noinline)) int pin(void *address, size_t length)
{
    return outcome("register", ibv_reg_mr_iova2(pd, address, length, 0, WRITE)); /* pinning */
}

/* Parentheses get past the header's macros, to the symbols themselves. */
static int every_entry_point(void)
{
    errno = EDOM;
    struct ibv_mr *regions[] = {(ibv_reg_mr)(pd, fresh(), BYTES, WRITE),
                                (ibv_reg_mr_iova)(pd, fresh(), BYTES, 0, WRITE),
                                ibv_reg_mr_iova2(pd, fresh(), BYTES, 0, WRITE)};
    printf("errno %d\n", errno);
    if (!regions[0] || !regions[1] || !regions[2])
        return 1;
    printf("rereg %d\n", ibv_rereg_mr(regions[0], IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, WRITE));
    for (int i = 0; i < 3; i++)
        outcome("dereg", ibv_dereg_mr(regions[i]) == 0);
    return 0;
}

static int probes(void)
{
    outcome("dmabuf", ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, -1, WRITE));
    outcome("everything", ibv_reg_mr_iova2(pd, NULL, SIZE_MAX, 0, WRITE | IBV_ACCESS_ON_DEMAND));
    return 1;
}

/* Registers twice under the limit that the argument gives. */
static int memlock(void)
{
    rlim_t limit = strtoul(argument, NULL, 0);

    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}) != 0)
        err(2, "setrlimit");
    int failed = pin(fresh(), BYTES);
    return failed ? failed : pin(fresh(), BYTES);
}

static int past_the_end(void)
{
    char *memory = fresh();
    pin(memory, PAGE); /* whatever a first call maps must not land in the hole */
    munmap(memory + BYTES - PAGE, PAGE);
    return pin(memory, BYTES);
}

static int read_only(void)
{
    return pin(map(BYTES, PROT_READ, -1), BYTES);
}

static int tolerated(void)
{
    return !read_only();
}

/* Fork protection gives each registered page a mapping of its own. */
static int scattered(void)
{
    char *memory = map(1024UL * 2 * PAGE, PROT_READ | PROT_WRITE, -1);

    for (size_t i = 0; i < 1024; i++)
        if (!ibv_reg_mr_iova2(pd, memory + 2 * i * PAGE, PAGE, 0, WRITE))
            return outcome("register", false);
    return 0;
}

#ifdef WITH_CUDA
static int on_gpu(void)
{
    CUcontext context;
    CUdeviceptr memory;

    if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAlloc_v2(&memory, BYTES)) /* allocating */
        errx(2, "no GPU memory");
    return pin((void *)memory, BYTES);
}
#endif

static int inaccessible(void)
{
    return pin(map(BYTES, PROT_NONE, -1), BYTES);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } modes[] = {
        {"every", every_entry_point},
        {"probes", probes},
        {"memlock", memlock},
        {"past-end", past_the_end},
        {"read-only", read_only},
        {"tolerated", tolerated},
        {"scattered", scattered},
        {"guard", inaccessible},
#ifdef WITH_CUDA
        {"gpu", on_gpu},
#endif
    };

    argument = argv[argc - 1];
    pd = open_domain();
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof modes[0]; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            return modes[i].run();
    errx(2, "unknown mode");
}
