/* A stand-in for libcuda.so.1, for machines with no GPU and for failures that none produces on demand.
 * Like the real one, it refuses overlapping (712) and unwritable (1) registrations, and its GPU memory is an
 * inaccessible anonymous mapping. The environment steers it; NAME is the start of a function's name.
 *
 *     FAKE_CUDA_FAIL=NAME:CODE[:TIMES]  fail, the first TIMES times or always
 *     FAKE_CUDA_HANG=NAME:HOW[:AFTER]   after AFTER good calls, print "hanging" and `spin`, `sleep` or wait
 *                                       in state D (`disk`); a query answers "not ready" instead, always
 *                                       (`busy`) or 999 times in 1000 (`slow`)
 *     FAKE_CUDA_SECONDS=N               how long a hang lasts (60)
 *     FAKE_CUDA_RANK=N                  the above hold for this MPI rank only
 *     FAKE_CUDA_RACE=FILE               registrations take 50 ms, and fail with 1 while another that names
 *                                       this file is under way
 *     FAKE_CUDA_EXCLUSIVE=FILE          a GPU admits one of the processes that name this file; others get 46
 *     FAKE_CUDA_TRACE=1                 print each call with its arguments, and do nothing else
 */
#include "test/programs/fake_cuda.h"

#include "shim/api/cuda/abi.h"
#include "shim/api/cuda/cuda.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define GPUS 2
#define MAX_RANGES 8192

static __thread int current = -1;
static char contexts[GPUS];
static pthread_mutex_t ranges_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uintptr_t start, end;
} registered[MAX_RANGES];

/* Says whether a variable names this function. If so, gives its second field and, if there is one, its third.
 */
static bool steered(const char *variable, const char *function, const char **second, long *third)
{
    const char *value = getenv(variable), *only = getenv("FAKE_CUDA_RANK");
    const char *rank = getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK") ?: "0";
    const char *colon = value ? strchr(value, ':') : NULL;

    if (!colon || strncmp(function, value, colon - value) != 0 || (only && strcmp(only, rank) != 0))
        return false;
    *second = colon + 1;
    if ((colon = strchr(colon + 1, ':')))
        *third = strtol(colon + 1, NULL, 10);
    return true;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int sleep_until(void *end)
{
    while (now() < *(double *)end)
        usleep(20000);
    return 0;
}

static int sleep_as_child(void *end)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return sleep_until(end);
}

/* Returns true if the call is a query that is to answer "not ready". */
static bool hang(const char *how)
{
    static char child_stack[65536] __attribute__((aligned(16)));
    static double end;
    static unsigned queries;

    if (end == 0) {
        end = now() + strtod(getenv("FAKE_CUDA_SECONDS") ?: "60", NULL);
        dprintf(STDOUT_FILENO, "hanging\n");
    }
    if (strncmp(how, "busy", 4) == 0)
        return now() < end;
    if (strncmp(how, "slow", 4) == 0)
        return now() < end && ++queries % 1000;
    if (strncmp(how, "sleep", 5) == 0)
        sleep_until(&end);
    if (strncmp(how, "disk", 4) == 0) /* the parent of a vfork waits in state D */
        waitpid(
            clone(sleep_as_child, child_stack + sizeof child_stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &end),
            NULL, 0);
    while (now() < end)
        continue;
    return false;
}

/* Returns a descriptor that holds one byte of a file locked, or -1 if another has it. */
static int try_lock(const char *path, int byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fcntl(file, F_OFD_SETLK, &lock) == 0)
        return file;
    close(file);
    return -1;
}

static bool loses_race(void)
{
    const char *path = getenv("FAKE_CUDA_RACE");
    int lock = path ? try_lock(path, 0) : -1;
    if (lock >= 0) {
        usleep(50000);
        close(lock);
    }
    return path && lock < 0;
}

static bool is_writable(uintptr_t start, size_t length)
{
    uintptr_t page = start & -(uintptr_t)getpagesize();
    return madvise((void *)page, start + length - page, MADV_POPULATE_WRITE) == 0;
}

static CUresult pin(uintptr_t start, size_t length)
{
    if (!length || !is_writable(start, length) || loses_race()) {
        errno = EFAULT; /* the real one leaves its ioctl's errno behind too */
        return HT_CUDA_INVALID_VALUE;
    }

    CUresult result = 0;
    int place = 0;
    pthread_mutex_lock(&ranges_lock);
    for (int i = 0; i < MAX_RANGES; i++) {
        if (start < registered[i].end && registered[i].start < start + length)
            result = HT_CUDA_HOST_MEMORY_ALREADY_REGISTERED;
        place = registered[i].end ? place : i;
    }
    if (!result) {
        registered[place].start = start;
        registered[place].end = start + length;
    }
    pthread_mutex_unlock(&ranges_lock);
    return result;
}

static CUresult unpin(uintptr_t start)
{
    CUresult result = HT_CUDA_HOST_MEMORY_NOT_REGISTERED;
    pthread_mutex_lock(&ranges_lock);
    for (int i = 0; i < MAX_RANGES; i++)
        if (registered[i].end && registered[i].start == start)
            result = registered[i].end = 0;
    pthread_mutex_unlock(&ranges_lock);
    return result;
}

static CUresult make_context(void **out, int gpu, bool make_current)
{
    static bool held[GPUS];
    const char *path = getenv("FAKE_CUDA_EXCLUSIVE");

    if (gpu < 0 || gpu >= GPUS)
        return HT_CUDA_INVALID_DEVICE;
    if (path && !held[gpu] && try_lock(path, gpu) < 0)
        return HT_CUDA_DEVICE_UNAVAILABLE;
    held[gpu] = true;
    *out = &contexts[gpu];
    current = make_current ? gpu : current;
    return 0;
}

static CUresult allocate(void **out, size_t length, int protection)
{
    *out = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *out == MAP_FAILED ? HT_CUDA_OUT_OF_MEMORY : 0;
}

static void *function_named(const char *name)
{
#define HT_CALL(function, ...) {#function, function},
    static const struct {
        const char *name;
        void *function;
    } functions[] = {
#include "shim/api/cuda/calls.def"
        HT_CALL(cuDriverGetVersion)};
#undef HT_CALL

    for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++)
        if (strcmp(name, functions[i].name) == 0)
            return functions[i].function;
    return NULL;
}

/* Gives the newest variant that the version and the per-thread flag allow, as the real one does. */
static CUresult look_up(const char *name, void **out, int version, uint64_t flags)
{
    static const char *const suffixes[] = {"_v2_ptds", "_v2_ptsz", "_ptds", "_ptsz", "_v2", ""};
    int v2_since = strcmp(name, "cuCtxSynchronize") == 0   ? 13000
                   : strcmp(name, "cuGetProcAddress") == 0 ? 12000
                                                           : 4000;
    char full[80];

    *out = NULL;
    for (int i = flags == 2 ? 0 : 4; i < 6 && !*out; i++) {
        if (strstr(suffixes[i], "_v2") && version < v2_since)
            continue;
        snprintf(full, sizeof full, "%s%s", name, suffixes[i]);
        *out = function_named(full);
    }
    return *out ? 0 : HT_CUDA_NOT_FOUND;
}

static CUresult perform(enum ht_cuda_role role, const uintptr_t *given, const uintptr_t *recorded)
{
    switch (role) {
    case HT_ROLE_REGISTER:
        return pin(given[0], given[1]);
    case HT_ROLE_UNREGISTER:
        return unpin(given[0]);
    case HT_ROLE_RETAIN:
    case HT_ROLE_CREATE:
        return make_context((void **)given[0], (int)recorded[1], role == HT_ROLE_CREATE);
    case HT_ROLE_SWITCH:
        current = given[0] - (uintptr_t)contexts < GPUS ? (int)(given[0] - (uintptr_t)contexts) : -1;
        return 0;
    case HT_ROLE_ALLOC:
    case HT_ROLE_ALLOC_MANAGED:
    case HT_ROLE_ALLOC_HOST:
        return allocate((void **)given[0], given[1],
                        role == HT_ROLE_ALLOC ? PROT_NONE : PROT_READ | PROT_WRITE);
    case HT_ROLE_INSTANTIATE:
        *(uintptr_t *)given[0] = given[1];
        return 0;
    case HT_ROLE_LOOKUP:
        return look_up((const char *)given[0], (void **)given[1], (int)given[2], given[3]);
    default:
        return 0;
    }
}

/* Defined by a library that queues work, as the test NCCL does. */
bool fake_cuda_work_is_pending(void) __attribute__((weak));

static bool awaits_work(const char *name)
{
    while (strstr(name, "Synchronize") && fake_cuda_work_is_pending())
        usleep(2000);
    return strstr(name, "Query") && fake_cuda_work_is_pending();
}

static CUresult answer(const char *name, enum ht_cuda_role role, const uintptr_t *given,
                       const uintptr_t *recorded)
{
    static long failures, entries;
    const char *word = NULL;
    long times = INT32_MAX, after = 0;

    if (getenv("FAKE_CUDA_TRACE") && role != HT_ROLE_LOOKUP) {
        printf("%s", name);
        for (int i = 0; i < 11; i++)
            printf(" %lx", given[i]);
        printf("\n");
        return 0;
    }
    if ((role == HT_ROLE_WAIT_STREAM || role == HT_ROLE_WAIT_EVENT) &&
        given[0] >> 8 == FAKE_CUDA_COMPLETE >> 8)
        return 0;
    if (steered("FAKE_CUDA_HANG", name, &word, &after) && __sync_fetch_and_add(&entries, 1) >= after &&
        hang(word))
        return HT_CUDA_NOT_READY;
    if (fake_cuda_work_is_pending && awaits_work(name))
        return HT_CUDA_NOT_READY;
    if (steered("FAKE_CUDA_FAIL", name, &word, &times) && __sync_fetch_and_add(&failures, 1) < times) {
        if (strtol(word, NULL, 10) == HT_CUDA_ILLEGAL_ADDRESS)
            fake_cuda_dump();
        errno = ENOMEM;
        return (CUresult)strtol(word, NULL, 10);
    }
    return perform(role, given, recorded);
}

#define WORD(value) (uintptr_t)(value)
#define ELEVEN(unused, a, b, c, d, e, f, g, h, i, j, k, ...)                                              \
    (const uintptr_t[])                                                                                   \
    {                                                                                                     \
        WORD(a), WORD(b), WORD(c), WORD(d), WORD(e), WORD(f), WORD(g), WORD(h), WORD(i), WORD(j), WORD(k) \
    }
#define WORDS(...) ELEVEN(0, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
#define HT_CALL(name, class, manner, role, parameters, arguments, ...)             \
    CUresult name parameters                                                       \
    {                                                                              \
        return answer(#name, HT_ROLE_##role, WORDS arguments, WORDS(__VA_ARGS__)); \
    }
#include "shim/api/cuda/calls.def"

CUresult cuCtxGetDevice(CUdevice *gpu)
{
    *gpu = current;
    return current < 0 ? HT_CUDA_INVALID_CONTEXT : 0;
}

CUresult cuDeviceGetPCIBusId(char *bus, int size, CUdevice gpu)
{
    snprintf(bus, size, "0000:%02X:00.0", 0x17 + gpu);
    return gpu >= 0 && gpu < GPUS ? 0 : HT_CUDA_INVALID_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *length, CUdeviceptr address)
{
    *start = address;
    *length = 1;
    return 0;
}

CUresult cuMemGetAllocationPropertiesFromHandle(void *properties, CUmemGenericAllocationHandle allocation)
{
    *(struct ht_cuda_allocation *)properties = (struct ht_cuda_allocation){.location = (uint32_t)allocation};
    return 0;
}
