#include "shim/elf/libc.h"

#include "shim/elf/loader.h"
#include "shim/elf/real.h"

#include <errno.h>

int ht_real_sigaction(int signal, const struct sigaction *action, struct sigaction *former)
{
    static __typeof__(sigaction) *real;
    if (!real)
        real = ht_real_find("sigaction", NULL, NULL);
    return real(signal, action, former);
}

int ht_real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                           void *argument)
{
    static __typeof__(pthread_create) *real;
    ht_loader_prepare();
    if (!real)
        real = ht_real_find("pthread_create", NULL, NULL);
    return real ? real(thread, attributes, body, argument) : EAGAIN;
}
