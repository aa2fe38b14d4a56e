/* Another tool's preloaded library. It finds what it wraps by RTLD_NEXT or, with BY_HANDLE, in the driver
 * itself. Like most allocators, it cannot serve a request made from inside its own first dlsym. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *find_next(const char *name)
{
    static __thread int inside;
    if (inside++)
        _exit(99);
    void *next = dlsym(RTLD_NEXT, name);
    inside--;
    return next;
}

void *malloc(size_t size)
{
    static void *(*next)(size_t);
    if (!next)
        next = find_next("malloc");
    return next(size);
}

unsigned cuCtxSynchronize(void)
{
#ifdef BY_HANDLE
    unsigned (*next)(void) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSynchronize");
#else
    unsigned (*next)(void) = dlsym(RTLD_NEXT, "cuCtxSynchronize");
#endif
    dprintf(STDOUT_FILENO, "interposed, next is %s\n", next ? "there" : "missing");
    return next ? next() : 1;
}
