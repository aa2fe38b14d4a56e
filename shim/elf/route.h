/* Routing of dlsym and dlvsym. Slow path.
 *
 * An API takes part by exporting its wrappers: the shim's own symbol table is the list of routed names. For
 * each of those that begins with one of the API's `symbols`:
 *
 *   - a lookup that would find only the wrapper, because no real library in its scope defines the name, gives
 *     NULL and sets dlerror;
 *   - any other gives the wrapper, if that leads to the very function that the lookup would have given;
 *   - but a library that looks past itself, by RTLD_NEXT or in its own handle, gets that function. That is
 * how other interposers get past the shim, and how UCX finds the code that it patches.
 *
 * A function has one wrapper however it is reached, so a patch on that one sees every call through the shim.
 */
#ifndef HT_ROUTE_H
#define HT_ROUTE_H

/* What the stubs in shim/api/libc do next: jump to `next` with the caller's arguments and return address or,
 * if that is NULL, return `result`. */
struct ht_route {
    void *next, *result;
};

/* Called by those stubs, perhaps before any constructor. For a name that is not watched, they allocate
 * nothing and take no lock. */
struct ht_route ht_route_dlsym(void *handle, const char *name, const void *caller);
struct ht_route ht_route_dlvsym(void *handle, const char *name, const char *version, const void *caller);

/* Returns the shim's export `name` if that leads to `real`, both from `caller` and from code that has the
 * name in no scope; otherwise `real`. */
void *ht_route_function(const char *name, void *real, const void *caller);

#endif
