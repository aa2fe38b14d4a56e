#include "shim/elf/libc.h"

#include "shim/elf/real.h"
#include "shim/elf/unwinder.h"

#include <errno.h>

int ht_real_sigaction(int signal, const struct sigaction *action, struct sigaction *former)
{
    static __typeof__(sigaction) *real;
    if (!real)
        real = ht_real_of_libc("sigaction");
    return real(signal, action, former);
}

int ht_real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                           void *argument)
{
    static __typeof__(pthread_create) *real;
    /* Both use the loader, whose locks no other thread can hold before the first is made. */
    ht_initial_objects();
    ht_unwinder_library();
    if (!real)
        real = ht_real_of_libc("pthread_create");
    return real ? real(thread, attributes, body, argument) : EAGAIN;
}
