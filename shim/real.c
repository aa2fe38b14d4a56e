#include "shim/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

static void *look_in(void *handle, const char *name, const char *version)
{
    return version ? dlvsym(handle, name, version) : dlsym(handle, name);
}

void *ht_real_find(const char *name, const char *version, const char *const *sonames)
{
    int saved = errno;
    void *real = look_in(RTLD_NEXT, name, version);

    for (; !real && sonames && *sonames; sonames++) {
        void *library = dlopen(*sonames, RTLD_LAZY | RTLD_NOLOAD);
        if (library)
            real = look_in(library, name, version);
    }
    if (!real)
        dlerror();
    errno = saved;
    return real;
}
