/* Every library calls __cxa_finalize as it is unloaded, to run its C++ destructors and atexit handlers; the
 * Itanium C++ ABI lays that down. It is the last moment at which its functions can be called. */
#include "shim/elf/bindings.h"
#include "shim/elf/real.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
HT_EXPORT void __cxa_finalize(void *object);
void __cxa_finalize(void *object)
{
    static __typeof__(__cxa_finalize) *real;

    if (!HT_LOAD(real))
        HT_STORE(real, ht_real_of_libc("__cxa_finalize"));
    real(object);
    ht_bindings_forget();
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
