/* Whoever loads this holds the loader's lock for ever. */
#include <unistd.h>

static __attribute__((constructor)) void never_return(void)
{
    for (;;)
        pause();
}
