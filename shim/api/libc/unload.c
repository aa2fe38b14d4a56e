/* Every library calls __cxa_finalize as it is unloaded, to run its C++ destructors and atexit handlers; the
 * Itanium C++ ABI lays that down. It is the last moment at which its functions can be called. */
#include "shim/elf/bindings.h"
#include "shim/elf/real.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
HT_EXPORT void __cxa_finalize(void *object);
void __cxa_finalize(void *object)
{
    HT_LIBC(__cxa_finalize)(object);
    ht_bindings_forget();
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
