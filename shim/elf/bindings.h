/* Remembers, for each wrapper, the function that each calling object reaches. All is forgotten whenever a
 * library is unloaded, so none has to be kept loaded, and a plugin that takes another's addresses is not
 * taken for it. */
#ifndef HT_ELF_BINDINGS_H
#define HT_ELF_BINDINGS_H

#include "shim/base/system.h"

struct ht_binding {
    uintptr_t start, size; /* of the callers */
    void *function;
    int recognized; /* not 0 if the library is what it looks like, so its arguments mean what the API says */
    const struct ht_binding *next;
    struct ht_real *owner;
};

/* One for each wrapper; it starts as zero. */
struct ht_real {
    const struct ht_binding *bindings;
};

/* Hot path. Returns NULL if the caller has yet to be bound. */
static inline const struct ht_binding *ht_binding_of(const struct ht_real *real, const void *caller)
{
    const struct ht_binding *binding = HT_LOAD(real->bindings);
    while (binding && !HT_LIKELY((uintptr_t)caller - binding->start < binding->size))
        binding = binding->next;
    return binding;
}

/* Says whether a definition is the API's own. It is not asked while the shim is disabled. */
typedef bool ht_recognize(const void *function, const char *name);

/* Slow path; errno is kept. Makes the caller's binding, or returns NULL if no library has the name. A caller
 * whose scopes have no definition came through a pointer or a tail call, and gets the first. `version` and
 * `recognize` may be NULL. */
const struct ht_binding *ht_bind(struct ht_real *real, const char *name, const char *version,
                                 ht_recognize *recognize, const void *caller);

/* Slow path. Adds a copy of a binding that an API has worked out by rules of its own to those of its `owner`.
 */
const struct ht_binding *ht_binding_remember(const struct ht_binding *binding);

/* Slow path; errno is kept. Does both, for a function that the shim calls for itself. */
void *ht_bound_function(struct ht_real *real, const char *name, const void *caller);

/* Any context. */
void ht_bindings_forget(void);

/* Slow path. Forgets them if the loader has unloaded anything since this last asked. */
void ht_bindings_check(void);

#endif
