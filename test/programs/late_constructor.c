/* usage: late_constructor LIBRARY
 * Makes its first watched call while another thread loads a library whose constructor never returns. That
 * thread begins at the worst moment: when the shim has found the loader free, and is about to call dlopen. */
#include "test/programs/puppet.h"

#include <dlfcn.h>

static __typeof__(dlopen) *real_dlopen;
static char *library;

static void *load(void *path)
{
    return real_dlopen(path, RTLD_NOW);
}

void *dlopen(const char *path, int flags)
{
    if (library) {
        spawn(load, library);
        library = NULL;
        usleep(300000);
    }
    return real_dlopen(path, flags);
}

int main(int argc, char **argv)
{
    real_dlopen = dlsym(RTLD_NEXT, "dlopen");
    library = argv[argc - 1];
    be_watched();
    say("returned, %s", library ? "undisturbed" : "disturbed");
    _exit(0);
}
