/* Allocates and frees memory by every route while the driver is patched, and prints how many events the patch
 * saw of each. With WITH_UCX the patch is that of UCX's libucm. Without, it is a jump that this program
 * writes over what dlsym gives it. It runs on the test driver and on the real one. */
#include "test/programs/fake_cuda.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 1 << 22 };

static int events;

static void tell(const char *route, CUresult result)
{
    printf("%s: result %u, %d events\n", route, result, events);
    events = 0;
}

#ifdef WITH_UCX
#include <ucm/api/ucm.h>

static void count(ucm_event_type_t type, ucm_event_t *event, void *context __attribute__((unused)))
{
    /* The driver and the shim map memory of their own. */
    events += type != UCM_EVENT_VM_UNMAPPED || event->vm_unmapped.size == SIZE + 4096;
}

static int patch(void *driver __attribute__((unused)))
{
    int wanted = UCM_EVENT_MEM_TYPE_ALLOC | UCM_EVENT_MEM_TYPE_FREE | UCM_EVENT_VM_UNMAPPED;
    return ucm_set_event_handler(wanted, 0, count, NULL);
}
#else
static CUresult count(void)
{
    events++;
    return 0;
}

static int patch(void *driver)
{
    void *target = count, *code = dlsym(driver, "cuMemFree_v2");
#ifdef __x86_64__
    unsigned char jump[14] = {0xff, 0x25}; /* through the word that follows */
#else
    unsigned char jump[16] = {0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6};
#endif
    uintptr_t page = (uintptr_t)code & -(uintptr_t)getpagesize();

    memcpy(jump + sizeof jump - sizeof target, &target, sizeof target);
    if (mprotect((void *)page, (uintptr_t)code + sizeof jump - page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return 1;
    memcpy(code, jump, sizeof jump);
    __builtin___clear_cache(code, (char *)code + sizeof jump);
    return 0;
}
#endif

static CUresult use(__typeof__(cuMemAlloc_v2) *allocate, __typeof__(cuMemFree_v2) *release)
{
    CUdeviceptr memory;
    return allocate(&memory, SIZE) ?: release(memory);
}

static void *by_name(const char *name)
{
    void *function = NULL;
    cuGetProcAddress_v2(name, &function, 13000, 0, NULL);
    return function;
}

int main(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *memory = NULL;
    void *allocate = dlsym(driver, "cuMemAlloc_v2"), *release = dlsym(driver, "cuMemFree_v2");
    CUdeviceptr linked;

    if (cudaMalloc(&memory, SIZE) || cudaFree(memory) || patch(driver) != 0)
        return 2;
    events = 0; /* UCX has told of the memory that there is already */
    tell("linked", cuMemAlloc_v2(&linked, SIZE) ?: cuMemFree_v2(linked));
    tell("looked up before", use(allocate, release));
    tell("handle", use(dlsym(driver, "cuMemAlloc_v2"), dlsym(driver, "cuMemFree_v2")));
    tell("cuGetProcAddress", use(by_name("cuMemAlloc"), by_name("cuMemFree")));
    tell("runtime", cudaMalloc(&memory, SIZE) ?: cudaFree(memory));
    tell("munmap",
         munmap(mmap(NULL, SIZE + 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), SIZE + 4096));
    return 0;
}
