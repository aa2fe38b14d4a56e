/* Lets programs that were built with a sanitizer run behind the shim. Some of this is called before any
 * constructor, when the functions of libc that the sanitizer takes over do not work yet. */
#include "shim/loader.h"
#include "shim/real.h"
#include "shim/slot.h"
#include "shim/system.h"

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

static bool constructed HT_EARLY;

static __attribute__((constructor)) void construct(void)
{
    ht_real_iterate(); /* now, since profilers call it from their signal handlers */
    constructed = true;
}

struct visitor {
    ht_visit_object *visit;
    void *context;
};

static int unless_shim(struct dl_phdr_info *object, size_t size, void *context)
{
    const struct visitor *visitor = context;
    return object->dlpi_name == ht_own_map()->l_name ? 0 : visitor->visit(object, size, visitor->context);
}

static __attribute__((noinline)) int iterate_without_shim(ht_visit_object *visit, void *context)
{
    return ht_real_iterate()(unless_shim, &(struct visitor){visit, context});
}

static bool is_in_asan(const void *function)
{
    const void *asan = ht_real_from_start("__asan_init", NULL);
    return asan && ht_ask_loader_for_map(function) == ht_ask_loader_for_map(asan);
}

/* If the program has one, the check passes because the starting sanitizer is not shown the shim. */
HT_EXPORT int dl_iterate_phdr(ht_visit_object *visit, void *context)
{
    if (!constructed && is_in_asan(visit))
        return iterate_without_shim(visit, context);
    return ht_real_iterate()(visit, context);
}
