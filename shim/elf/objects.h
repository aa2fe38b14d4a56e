/* The loader's list of objects, and the scopes that it implies. Slow path.
 *
 * The loader has two locks. It holds its main one while constructors run, and a constructor may wait for a
 * thread that makes a watched call; so nothing here takes that one. The other guards the list, and
 * dl_iterate_phdr takes it. */
#ifndef HT_ELF_OBJECTS_H
#define HT_ELF_OBJECTS_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* In the constructor. */
void ht_objects_prepare(void);

/* Any context, after the constructor or their first use. */
const struct link_map *ht_own_map(void);
const struct link_map *ht_first_map(void);
bool ht_is_own_code(const void *address);

/* Makes the shim's code and constants present; see ht_prefault. */
void ht_prefault_own_code(void);

/* Calls dl_iterate_phdr, such that a fork in another thread does not leave its child with the lock taken. */
int ht_objects_each(int (*visit)(struct dl_phdr_info *object, size_t size, void *context), void *context);

/* Calls `work` while the list stands still. */
void ht_objects_hold(void (*work)(void *context), void *context);

/* The object that holds an address. `map` is NULL, and the extent empty, if none does. */
struct ht_extent {
    const struct link_map *map;
    uintptr_t start, size;
};
struct ht_extent ht_extent_at(const void *address);
const struct link_map *ht_map_at(const void *address);

/* The objects that came with the program. They are in the global scope, in the list's order, and they stay;
 * so after the first call of this they can be read with no lock. */
struct ht_initial {
    const struct link_map *last;
    size_t tls_bytes; /* no less than their thread-local data */
};
struct ht_initial ht_initial_objects(void);

/* The rest needs the list to stand still. */

/* Says whether an object was loaded before another. */
bool ht_object_precedes(const struct link_map *one, const struct link_map *other);

bool ht_object_is_initial(const struct link_map *map);

/* Returns the object whose dlopen brought `map` in. Its dependencies are the local scope of all that came. */
const struct link_map *ht_object_root(const struct link_map *map);

/* Looks in an object and then in its dependencies, breadth first, as dlsym does with a handle. */
void *ht_object_search(const struct link_map *root, const char *name, const char *version);

#endif
