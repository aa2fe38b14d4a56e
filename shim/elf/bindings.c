#include "shim/elf/bindings.h"

#include "common/text.h"
#include "shim/base/program.h"
#include "shim/elf/real.h"

#include <errno.h>

/* A ring, so that a binding is used again only long after it was forgotten, when no thread still reads it. */
static struct ht_binding ring[2048];
static unsigned made;

void ht_bindings_forget(void)
{
    unsigned count = HT_LOAD(made);

    for (unsigned i = 0; i < count && i < HT_COUNT(ring); i++) {
        struct ht_real *owner = HT_LOAD(ring[i].owner);
        if (owner)
            HT_STORE(owner->bindings, NULL);
    }
}

static int compare_unloads(struct dl_phdr_info *object, size_t size __attribute__((unused)),
                           void *context __attribute__((unused)))
{
    static unsigned long long seen;

    if (seen != object->dlpi_subs)
        ht_bindings_forget();
    seen = object->dlpi_subs;
    return 1;
}

void ht_bindings_check(void)
{
    ht_objects_each(compare_unloads, NULL);
}

const struct ht_binding *ht_binding_remember(const struct ht_binding *binding)
{
    unsigned number = HT_ADD(made, 1) - 1;
    struct ht_binding *kept = &ring[number % HT_COUNT(ring)];

    if (number % (HT_COUNT(ring) / 2) == 0)
        ht_bindings_forget();
    *kept = *binding;
    do
        kept->next = HT_LOAD(kept->owner->bindings);
    while (!HT_CAS(kept->owner->bindings, kept->next, kept));
    return kept;
}

const struct ht_binding *ht_bind(struct ht_real *real, const char *name, const char *version,
                                 ht_recognize *recognize, const void *caller)
{
    int saved = errno;
    struct ht_binding binding = {0, UINTPTR_MAX, ht_real_from_start(name, version), .owner = real};
    if (!binding.function) {
        struct ht_extent extent = ht_extent_at(caller);
        binding.start = extent.start;
        binding.size = extent.size ? extent.size : 1; /* generated code lies in no object */
        binding.function = ht_real_version_for_caller(name, version, caller);
    }
    if (!binding.function)
        binding.function = ht_real_first(name, version);
    binding.recognized = binding.function && recognize && !ht_disabled() && recognize(binding.function, name);
    errno = saved;
    return binding.function ? ht_binding_remember(&binding) : NULL;
}

void *ht_bound_function(struct ht_real *real, const char *name, const void *caller)
{
    const struct ht_binding *binding = ht_binding_of(real, caller);

    if (!binding)
        binding = ht_bind(real, name, NULL, NULL, caller);
    return binding ? binding->function : NULL;
}
