/* Calls each function that its arguments name, with eleven distinct pointers, by the route that the first
 * argument names. With FAKE_CUDA_TRACE the test driver prints what arrives.
 *
 *     linked       the symbol that the loader binds
 *     dlsym        from the driver's handle
 *     getproc      from cuGetProcAddress_v2; a name is then NAME:VERSION:FLAGS
 *     getproc1     from the first cuGetProcAddress
 *     getproc-self from the cuGetProcAddress that cuGetProcAddress gives, as the runtime does
 */
#include "test/programs/fake_cuda.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CELLS ((long *)0x10000000) /* low, so that an int can hold an address */

static void *find(const char *route, char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function = NULL;

#define HT_CALL(row, ...) {#row, row},
    static const struct {
        const char *name;
        void *function;
    } linked[] = {
#include "shim/api/cuda/calls.def"
    };
    for (size_t i = 0; i < sizeof linked / sizeof linked[0]; i++)
        if (strcmp(route, "linked") == 0 && strcmp(name, linked[i].name) == 0)
            return linked[i].function;
    if (strcmp(route, "dlsym") == 0)
        return dlsym(driver, name);

    const char *base = strsep(&name, ":");
    int version = (int)strtol(strsep(&name, ":"), NULL, 10), flags = (int)strtol(name, NULL, 10);
    __typeof__(cuGetProcAddress_v2) *look_up = dlsym(driver, "cuGetProcAddress_v2");
    if (strcmp(route, "getproc-self") == 0)
        look_up("cuGetProcAddress", (void **)&look_up, 13000, 0, NULL);
    if (strcmp(route, "getproc1") == 0)
        ((__typeof__(cuGetProcAddress) *)dlsym(driver, "cuGetProcAddress"))(base, &function, version, flags);
    else
        look_up(base, &function, version, flags, NULL);
    return function;
}

int main(int argc, char **argv)
{
    long *at = mmap(CELLS, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    for (int i = 2; i < argc && at == CELLS; i++) {
        CUresult (*function)(long *, long *, long *, long *, long *, long *, long *, long *, long *, long *,
                             long *) = find(argv[1], argv[i]);
        if (!function || function(at, at + 1, at + 2, at + 3, at + 4, at + 5, at + 6, at + 7, at + 8, at + 9,
                                  at + 10) != 0)
            return 1;
    }
    return at != CELLS;
}
