/* Routing of dlsym and dlvsym. Slow path.
 *
 * A verbs, UCX or MPI hook file takes part just by exporting its wrappers: the shim's own symbol table is the
 * list of routed names. For each exported name with one of those APIs' prefixes (route.c has them):
 *
 *   - a lookup that would find only the wrapper, because no real library in its scope defines the name, gives
 *     NULL and sets dlerror;
 *   - a lookup in a library's handle gives the wrapper of that name and version, if the function found is the
 *     one that ht_real_find gives. So a wrapper must get its real function from ht_real_find, and must look
 *     again while it has none;
 *   - RTLD_NEXT is never routed: it is how other interposers get past the shim.
 *
 * A hook file should find all its real functions at its first call. The loader's lock is then not needed
 * later, when another thread may be stuck holding it. */
#ifndef HT_ROUTE_H
#define HT_ROUTE_H

/* What the stubs in shim/arch do next: jump to `next` with the caller's arguments and return address or, if
 * that is NULL, return `result`. */
struct ht_route {
    void *next, *result;
};

/* Called by those stubs, perhaps before any constructor. For a name that is not watched, they allocate
 * nothing and take no lock. */
struct ht_route ht_route_dlsym(void *handle, const char *name, const void *caller);
struct ht_route ht_route_dlvsym(void *handle, const char *name, const char *version, const void *caller);

#endif
