/* Looks a name up in one loaded object's dynamic symbol table. Any context, even before constructors: no
 * lock, no allocation, and no call into libc, whose functions a sanitizer may have taken over but not yet set
 * up. The caller sees to it that the object stays loaded. */
#ifndef HT_SYMBOLS_H
#define HT_SYMBOLS_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct ht_object {
    uintptr_t bias;
    const ElfW(Dyn) * dynamic;
};

static inline struct ht_object ht_object_of(const struct link_map *map)
{
    return (struct ht_object){map->l_addr, map->l_ld};
}

struct ht_object ht_object_in(const struct dl_phdr_info *info);

/* Returns the object's own definition of `name`: that of `version`, or the default one if that is NULL.
 * One with no version meets any, as it would meet a reference. */
const ElfW(Sym) * ht_symbol_find(struct ht_object object, const char *name, const char *version);

/* Returns that definition's address, or NULL. */
void *ht_symbol_address(struct ht_object object, const char *name, const char *version);

/* Says whether the object refers to a name of another's that begins with `prefix`. */
bool ht_object_imports(struct ht_object object, const char *prefix);

/* Returns the table that DT_NEEDED and DT_SONAME point into, or NULL. */
const char *ht_object_strings(struct ht_object object);

#endif
