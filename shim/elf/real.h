/* Finds the functions that the shim's wrappers stand in front of. Slow path; errno is kept, and no error is
 * left for dlerror. */
#ifndef HT_REAL_H
#define HT_REAL_H

#include <link.h>
#include <stdbool.h>

/* Returns the next definition of `name` after the shim's, of `version` unless that is NULL. Failing that,
 * and if `sonames` is not NULL, covers RTLD_LOCAL: looks in each already loaded library of that
 * NULL-terminated list, then in any other, since packagers rename libraries. Keeps the library loaded.
 * Returns NULL if there is none. Finding a function of libc allocates nothing and leaves dlerror alone. */
void *ht_real_find(const char *name, const char *version, const char *const *sonames);

/* Any context. Looks only in the objects from the shim to libc, which came with the program and stay. */
void *ht_real_from_start(const char *name, const char *version);

/* Any context. ThreadSanitizer ignores all that is called from the shim, and so would miss a callback or
 * destructor, unless the wrapper ends in a jump. */
bool ht_real_has_tsan(void);

/* Looks in an object and its dependencies. */
void *ht_real_below(const struct link_map *map, const char *name);

/* Leaves dlerror nothing to report. Takes the loader's lock. */
void ht_real_clear_error(void);

int ht_real_dlclose(void *handle);
__typeof__(dl_iterate_phdr) *ht_real_iterate(void);

/* The rest serves routing. */

/* Returns the dlsym, or the dlvsym, that the program would call without the shim. */
void *ht_real_dlsym(bool versioned);

/* Calls one of those, as the shim. This alone may leave an error for dlerror. */
void *ht_real_lookup(void *handle, const char *name, const char *version);

/* Counts the objects loaded after the shim that define a name, and gives the first definition. */
unsigned ht_real_count(const char *name, const char *version, void **first);

/* As ht_real_below, but waits for the loader however long that takes. errno may change. */
void *ht_real_ask_below(const struct link_map *map, const char *name, const char *version);

/* Both return the object that holds an address, or NULL. The second waits for the loader, and is slow. */
const struct link_map *ht_map_at(const void *address);
const struct link_map *ht_ask_loader_for_map(const void *address);

const struct link_map *ht_first_map(void);
const struct link_map *ht_own_map(void);
bool ht_is_own_code(const void *address);

#endif
