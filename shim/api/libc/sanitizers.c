/* Lets programs that were built with a sanitizer run behind the shim. */
#include "shim/base/program.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"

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

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern void __asan_init(void) __attribute__((weak, visibility("default")));

struct visitor {
    int (*visit)(struct dl_phdr_info *object, size_t size, void *context);
    void *context;
};

static int skip_shim(struct dl_phdr_info *object, size_t size, void *context)
{
    const struct visitor *visitor = context;
    return object->dlpi_name == ht_own_map()->l_name ? 0 : visitor->visit(object, size, visitor->context);
}

/* If it has, the check is made, before any constructor. So until then the shim is left out of the list. */
HT_EXPORT int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *object, size_t size, void *context),
                              void *context)
{
    if (!__asan_init || ht_program.argv || ht_is_own_code(visit))
        return HT_LIBC(dl_iterate_phdr)(visit, context);
    return HT_LIBC(dl_iterate_phdr)(skip_shim, &(struct visitor){visit, context});
}
