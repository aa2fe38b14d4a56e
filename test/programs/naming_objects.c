/* Makes the first watched call while a thread keeps listing the loaded objects and naming each, as profilers
 * do; for that it takes the loader's two locks in the opposite order to dlopen. */
#include "test/programs/puppet.h"

#include <dlfcn.h>
#include <link.h>

static int name(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *found)
{
    dladdr(object->dlpi_phdr, found);
    return 0;
}

static void *scan(void *unused)
{
    for (Dl_info found; dl_iterate_phdr(name, &found) == 0;)
        usleep(100);
    return unused;
}

int main(void)
{
    spawn(scan, NULL);
    usleep(5000);
    say("result %d", cuStreamSynchronize(nothing));
    _exit(0);
}
