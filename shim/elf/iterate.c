/* The wrapper of dl_iterate_phdr. It may be called before any constructor, when the functions of libc that a
 * sanitizer takes over do not work yet. */
#include "shim/base/system.h"
#include "shim/elf/loader.h"
#include "shim/elf/real.h"

#include <errno.h>

static bool constructed;

static __attribute__((constructor)) void construct(void)
{
    ht_real_iterate(); /* now, since profilers call it from their signal handlers */
    constructed = true;
}

struct visitor {
    ht_visit_object *visit;
    void *context;
    bool hides_shim, begun, turned_back;
};

static int pass_on(struct dl_phdr_info *object, size_t size, void *context)
{
    struct visitor *visitor = context;

    visitor->turned_back = !visitor->begun && ht_loader_needs_list();
    if (visitor->turned_back)
        return 1;
    visitor->begun = true;
    if (visitor->hides_shim && object->dlpi_name == ht_own_map()->l_name)
        return 0;
    return visitor->visit(object, size, visitor->context);
}

static bool is_in_asan(const void *function)
{
    const void *asan = ht_real_from_start("__asan_init", NULL);
    return asan && ht_ask_loader_for_map(function) == ht_ask_loader_for_map(asan);
}

/* AddressSanitizer refuses to start unless it is the first library, so it is not shown the shim. */
static __attribute__((noinline)) int iterate(ht_visit_object *visit, void *context)
{
    struct visitor visitor = {visit, context, .hides_shim = !constructed && is_in_asan(visit)};

    for (;;) {
        int result = ht_real_iterate()(pass_on, &visitor);
        if (!visitor.turned_back)
            return result;
        int saved = errno;
        ht_sleep_ms(1);
        errno = saved;
    }
}

HT_EXPORT int dl_iterate_phdr(ht_visit_object *visit, void *context)
{
    return ht_real_has_tsan() ? ht_real_iterate()(visit, context) : iterate(visit, context);
}
