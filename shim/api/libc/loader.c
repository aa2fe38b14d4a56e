/* What the stubs for dlopen, dlsym and dlvsym ask before they jump to the real function. */
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/elf/route.h"
#include "shim/watch/rank.h"

#include <dlfcn.h>

/* Only the stubs call these. */
struct ht_route ht_before_dlopen(const char *path, int flags);
struct ht_route ht_before_dlsym(void *handle, const char *name, const void *caller);
struct ht_route ht_before_dlvsym(void *handle, const char *name, const char *version, const void *caller);

struct ht_route ht_before_dlopen(const char *path, int flags)
{

    if (path && !(flags & RTLD_NOLOAD))
        ht_rank_check_library(path);
    return (struct ht_route){HT_LIBC(dlopen), NULL};
}

/* dlopen does not return through the shim, so what it brought along is noticed at the lookup that follows. */
struct ht_route ht_before_dlvsym(void *handle, const char *name, const char *version, const void *caller)
{
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        ht_rank_check_loaded();
    return ht_route_dlvsym(handle, name, version, caller);
}

struct ht_route ht_before_dlsym(void *handle, const char *name, const void *caller)
{
    return ht_before_dlvsym(handle, name, NULL, caller);
}
