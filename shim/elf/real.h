/* Finds the functions that the shim's wrappers stand in front of. Slow path; errno is kept. A `version` may
 * be NULL, for the default one. Nothing here keeps a library loaded unless it says so: bindings.h has a cache
 * that allows for that. */
#ifndef HT_REAL_H
#define HT_REAL_H

#include "shim/base/system.h"
#include "shim/elf/objects.h"

/* Any context, even before constructors. Returns the next definition of a function that libc has. */
void *ht_real_of_libc(const char *name);

/* The same, typed and remembered. */
#define HT_LIBC(name)                                   \
    ({                                                  \
        static __typeof__(name) *ht_found;              \
        if (!HT_LOAD(ht_found))                         \
            HT_STORE(ht_found, ht_real_of_libc(#name)); \
        ht_found;                                       \
    })

/* Returns the first definition after the shim's among the objects that came with the program, or NULL. That
 * one is right for every caller, for good. */
void *ht_real_from_start(const char *name, const char *version);

/* Returns the first definition after the shim's in any object, or NULL. */
void *ht_real_first(const char *name, const char *version);

/* Returns the definition that code at `caller` would have reached without the shim: the only one, or else one
 * that was in the global scope when the caller was loaded, or else one in its local scope, or else NULL.
 * Waits for the loader's main lock only to learn whether one of several is global. */
void *ht_real_for_caller(const char *name, const void *caller);
void *ht_real_version_for_caller(const char *name, const char *version, const void *caller);

/* Looks in the caller's local scope alone. */
void *ht_real_local(const char *name, const char *version, const void *caller);

/* Looks in the object that holds `function`, and then in its dependencies. */
void *ht_real_beside(const void *function, const char *name);

/* Says whether `function`, a definition of `name`, belongs to a library whose file name begins with `file` or
 * that also defines `mark`; or is that of an interposer in front of such a library. */
bool ht_real_belongs_to(const void *function, const char *name, const char *file, const char *mark);

/* The rest may wait for the loader's main lock. */

/* Keeps the library that holds an address loaded for good, unless it is already being unloaded. */
void ht_real_keep(const void *address);

/* Any context. Returns the dlsym, or the dlvsym, that the program would call without the shim. */
void *ht_real_dlsym(bool versioned);

/* Calls one of those, as the shim. This alone may leave an error for dlerror, and change errno. */
void *ht_real_lookup(void *handle, const char *name, const char *version);

/* Leaves dlerror nothing to report. */
void ht_real_clear_error(void);

#endif
