#include "shim/elf/route.h"

#include "shim/base/api.h"
#include "shim/base/program.h"
#include "shim/elf/loader.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <dlfcn.h>
#include <errno.h>

struct lookup {
    const char *name, *version;
    const void *caller;
    void *own;               /* the shim's export of that name */
    const char *own_version; /* `version`, or NULL if the export has none */
    struct ht_route as_asked;
};

/* The shim also exports functions of libc, whose lookups are left alone. */
static const struct ht_api *api_naming(const char *name)
{
    const struct ht_api *api;
    for (unsigned i = 0; (api = ht_api_at(i)) && !ht_has_prefix(name, api->symbols); i++)
        continue;
    return api;
}

static struct ht_route give(void *result)
{
    dlerror();
    return (struct ht_route){NULL, result};
}

/* Only for a name with no global definition after the shim's: the lookup fails, and sets dlerror. */
static struct ht_route give_nothing(const struct lookup *lookup)
{
    return (struct ht_route){NULL, ht_real_lookup(RTLD_NEXT, lookup->name, lookup->version)};
}

static bool is_global(const struct lookup *lookup)
{
    return ht_real_find(lookup->name, lookup->version, NULL) != NULL;
}

static void *wrapper_for(const struct lookup *lookup, void *real)
{
    if (ht_disabled())
        return real;
    if (api_naming(lookup->name)->route)
        return api_naming(lookup->name)->route(lookup->name, real);

    /* Among several local definitions, the wrapper's choice is not known here. */
    void *called = ht_real_find(lookup->name, lookup->own_version, NULL);
    if (!called && ht_real_count(lookup->name, lookup->own_version, &called) != 1)
        return real;
    return called == real ? lookup->own : real;
}

/* Returns the object whose dlopen brought `map` in. Its dependencies are the local scope of all of them. */
static const struct link_map *root_of(const struct link_map *map)
{
    for (const struct link_map *earlier = map; earlier; earlier = earlier->l_prev)
        if (earlier->l_ld && ht_object_needs(earlier, map->l_name))
            map = earlier;
    return map;
}

static struct ht_route route_default(const struct lookup *lookup)
{
    if (is_global(lookup) || ht_real_lookup(RTLD_DEFAULT, lookup->name, lookup->version) != lookup->own)
        return lookup->as_asked;

    ht_loader_wait(); /* root_of reads objects that another thread could be unloading */
    void *local = ht_real_ask_below(root_of(ht_map_at(lookup->caller)), lookup->name, lookup->version);
    ht_loader_leave();
    return local ? give(wrapper_for(lookup, local)) : give_nothing(lookup);
}

static struct ht_route route_next(const struct lookup *lookup)
{
    const struct link_map *caller = ht_map_at(lookup->caller);

    /* The wrapper is the answer only if the caller comes before the shim, with no definition in between. */
    for (const struct link_map *map = ht_own_map()->l_prev; map; map = map->l_prev) {
        if (map == caller)
            return is_global(lookup) ? lookup->as_asked : give_nothing(lookup);
        if (ht_symbol_find(ht_object_of(map), lookup->name, lookup->version))
            break;
    }
    return lookup->as_asked;
}

static struct ht_route route_handle(const struct lookup *lookup, void *handle)
{
    void *found = ht_real_lookup(handle, lookup->name, lookup->version);
    if (!found)
        return lookup->as_asked; /* so that the error names the right object */
    if (found == lookup->own)    /* the program's own handle */
        return is_global(lookup) ? give(found) : give_nothing(lookup);
    return give(ht_is_own_code(found) ? found : wrapper_for(lookup, found));
}

struct ht_route ht_route_dlvsym(void *handle, const char *name, const char *version, const void *caller)
{
    struct ht_route as_asked = {ht_real_dlsym(version != NULL), NULL};
    if (!name || !api_naming(name))
        return as_asked;

    struct ht_object shim = ht_object_of(ht_own_map());
    struct lookup lookup = {name, version, caller, ht_symbol_address(shim, name, version), version, as_asked};
    if (!lookup.own) {
        lookup.own = ht_symbol_address(shim, name, NULL);
        lookup.own_version = NULL;
    }
    if (!lookup.own)
        return as_asked;

    int saved = errno;
    struct ht_route route = handle == RTLD_DEFAULT ? route_default(&lookup)
                            : handle == RTLD_NEXT  ? route_next(&lookup)
                                                   : route_handle(&lookup, handle);
    errno = saved;
    return route;
}

struct ht_route ht_route_dlsym(void *handle, const char *name, const void *caller)
{
    return ht_route_dlvsym(handle, name, NULL, caller);
}
