/* Finds the functions that the shim's wrappers stand in front of. Slow path; errno is kept. */
#ifndef HT_REAL_H
#define HT_REAL_H

/* Returns the next definition of `name` after the shim's, of `version` unless that is NULL. Failing that,
 * looks in each already loaded library of the NULL-terminated `sonames`, which covers RTLD_LOCAL, and keeps
 * it loaded. Returns NULL if there is none. */
void *ht_real_find(const char *name, const char *version, const char *const *sonames);

#endif
