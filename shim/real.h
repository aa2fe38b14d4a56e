/* Finds the functions that the shim's wrappers stand in front of. Slow path; errno is kept, and no error is
 * left for dlerror. */
#ifndef HT_REAL_H
#define HT_REAL_H

#include <stdbool.h>

/* Returns the next definition of `name` after the shim's, of `version` unless that is NULL. Failing that,
 * and if `sonames` is not NULL, covers RTLD_LOCAL: looks in each already loaded library of that
 * NULL-terminated list, then in any other, since packagers rename libraries. Keeps the library loaded.
 * Returns NULL if there is none. Finding a function of libc allocates nothing and leaves dlerror alone. */
void *ht_real_find(const char *name, const char *version, const char *const *sonames);

int ht_real_dlclose(void *handle);

/* The rest serves routing. */

struct link_map;

/* Returns the dlsym, or the dlvsym, that the program would call without the shim. */
void *ht_real_dlsym(bool versioned);

/* Calls one of those, as the shim. This alone may leave an error for dlerror. */
void *ht_real_lookup(void *handle, const char *name, const char *version);

/* Counts the objects loaded after the shim that define a name, and gives the first definition. */
unsigned ht_real_count(const char *name, const char *version, void **first);

/* Looks in an object and its dependencies. */
void *ht_real_below(const struct link_map *map, const char *name, const char *version);

/* Keeps the object that holds an address loaded for good. */
void ht_real_keep(const void *address);

/* Returns the object that holds an address, or NULL. */
const struct link_map *ht_map_at(const void *address);

const struct link_map *ht_own_map(void);
bool ht_is_own_code(const void *address);

#endif
