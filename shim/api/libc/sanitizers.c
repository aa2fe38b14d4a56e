/* Lets programs that were built with a sanitizer run behind the shim. */
#include "shim/base/system.h"

/* ThreadSanitizer sees the shim's calls of libc but not its atomics, nor that its threads have descriptors of
 * their own, and so would report races. */
HT_EXPORT const char *__tsan_default_suppressions(void);
HT_EXPORT const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:libhangtrap.so\nrace:libunwind-*.so\n";
}

/* AddressSanitizer refuses to start unless it is the first library. This turns the check off, behind other
 * preloaded libraries too, unless the program has a function of this name. */
HT_EXPORT const char *__asan_default_options(void);
HT_EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
