/* usage: lookalike [+]PLUGIN...
 * Loads each plugin privately and runs it; one marked + is unloaded again. With LIBRARY=N this is a library
 * whose functions have the names of watched ones and nothing else in common with them, and with PLUGIN its
 * user. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#define MANY \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, double x, double y
#define NAMES(each)                                                                       \
    each(cuInit) each(cuMemAlloc_v2) each(cuMemHostRegister_v2) each(cuGetProcAddress_v2) \
        each(cuCtxSetCurrent) each(ibv_open_device) each(ibv_reg_mr) each(ibv_rereg_mr)   \
            each(ucp_worker_progress) each(ucp_ep_flush)

struct result {
    long whole;
    double fraction;
};

#define DECLARE(name) struct result name(MANY);
NAMES(DECLARE)

#ifdef LIBRARY
static long calls;

#define DEFINE(name)                                                                                     \
    struct result name(MANY)                                                                             \
    {                                                                                                    \
        errno = ENOMEM;                                                                                  \
        return (struct result){LIBRARY + 10 * ++calls + (a + b + c + d + e + f + g + h + i + j), x / y}; \
    }
NAMES(DEFINE)

/* The shim asks these of the real libraries. */
void cuCtxGetDevice(void);
void cuCtxGetDevice(void)
{
    puts("an uninvited call");
}
void ucp_get_version_string(void) __attribute__((alias("cuCtxGetDevice")));
#elif defined PLUGIN
#define SHOW(name) show(#name, name(1L << 40, 2, 3, 4, 5, 6, 7, 8, 9, 100000, 1, 8));

static void show(const char *name, struct result result)
{
    printf("%s %ld %g %d\n", name, result.whole, result.fraction, errno);
}

void run(void);
void run(void)
{
    for (int round = 0; round < 2; round++) {
        NAMES(SHOW)
    }
}
#else
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i] + (argv[i][0] == '+'), RTLD_NOW | RTLD_LOCAL);
        void (*run)(void) = plugin ? dlsym(plugin, "run") : NULL;
        if (!plugin)
            return 2;
        if (run)
            run();
        if (argv[i][0] == '+')
            dlclose(plugin);
    }
    return 0;
}
#endif
