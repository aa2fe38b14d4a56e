/* usage: naming_objects [LIBRARY program|library]
 * Makes the first watched call while a thread keeps listing the loaded objects and naming each, as profilers
 * do; for that it takes the loader's two locks in the opposite order to dlopen. LIBRARY is this file built
 * with that macro: it is opened with RTLD_DEEPBIND and does the listing, in a thread that either of them
 * starts. */
#include "test/programs/puppet.h"

#include <dlfcn.h>
#include <link.h>

static int name(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *found)
{
    usleep(2000); /* so that the call is sure to fall within a listing */
    dladdr(object->dlpi_phdr, found);
    return 0;
}

void *scan(void *unused);
void *scan(void *unused)
{
    for (Dl_info found; dl_iterate_phdr(name, &found) == 0;)
        usleep(100);
    return unused;
}

int start_scan(void);
int start_scan(void)
{
    return !spawn(scan, NULL);
}

#ifndef LIBRARY
int main(int argc, char **argv)
{
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND) : NULL;

    if (argc != 3)
        start_scan();
    else if (strcmp(argv[2], "program") == 0)
        spawn(dlsym(library, "scan"), NULL);
    else
        ((act *)dlsym(library, "start_scan"))();
    usleep(5000);
    say("result %d", cuStreamSynchronize(nothing));
    _exit(0);
}
#endif
