#include "shim/elf/unwinder.h"

#include "shim/base/arch.h"
#include "shim/base/program.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"

#include <dlfcn.h>
#include <errno.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc has it from 2.32 */
extern char __libc_single_threaded __attribute__((weak));

const struct link_map *ht_unwinder_library(void)
{
    static struct link_map *library;
    static bool tried;

    if (HT_SWAP(tried, true) || ht_disabled() || (&__libc_single_threaded && !__libc_single_threaded))
        return library;

    /* Never global: its _Unwind_* would displace libgcc's and break exceptions and thread cancellation. */
    int saved = errno;
    void *handle = dlopen("libunwind-" HT_ARCH_NAME ".so.8", RTLD_NOW | RTLD_LOCAL);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0)
        ht_real_clear_error();
    errno = saved;
    return library;
}
