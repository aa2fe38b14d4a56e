/* The wrapper of dl_iterate_phdr. It may be called before any constructor, when the functions of libc that a
 * sanitizer takes over do not work yet. */
#include "shim/loader.h"
#include "shim/real.h"
#include "shim/slot.h"
#include "shim/system.h"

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

/* AddressSanitizer refuses to start unless it is the first library, so it is not shown the shim. */
HT_EXPORT int dl_iterate_phdr(ht_visit_object *visit, void *context)
{
    if (!constructed && is_in_asan(visit))
        return iterate_without_shim(visit, context);
    ht_loader_await_adding();
    return ht_real_iterate()(visit, context);
}
