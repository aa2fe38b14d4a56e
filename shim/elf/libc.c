#include "shim/elf/libc.h"

#include "shim/elf/real.h"
#include "shim/elf/unwinder.h"

int ht_real_sigaction(int signal, const struct sigaction *action, struct sigaction *former)
{
    return HT_LIBC(sigaction)(signal, action, former);
}

int ht_real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                           void *argument)
{
    /* Both use the loader, whose locks no other thread can hold before the first is made. */
    ht_initial_objects();
    ht_unwinder_library();
    return HT_LIBC(pthread_create)(thread, attributes, body, argument);
}
