#include "shim/elf/route.h"

#include "shim/base/api.h"
#include "shim/base/program.h"
#include "shim/elf/bindings.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <dlfcn.h>
#include <errno.h>

struct lookup {
    const char *name, *version;
    const void *caller;
    void *own; /* the shim's export of that name */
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

static void *own_export(const char *name, const char *version)
{
    return ht_symbol_address(ht_object_of(ht_own_map()), name, version);
}

void *ht_route_function(const char *name, void *real, const void *caller)
{
    if (ht_real_first(name, NULL) != real)
        return real;

    void *reached = ht_real_for_caller(name, caller);
    if (reached && reached != real)
        return real;
    ht_bindings_check(); /* a library that was opened with RTLD_DEEPBIND goes without telling the shim */
    return own_export(name, NULL);
}

static void *global_after_shim(const struct lookup *lookup)
{
    return ht_real_lookup(RTLD_NEXT, lookup->name, lookup->version);
}

/* With nothing to give, a lookup that fails sets dlerror. */
static struct ht_route give(const struct lookup *lookup, void *real)
{
    const struct ht_api *api = api_naming(lookup->name);

    if (!real)
        return (struct ht_route){NULL, global_after_shim(lookup)};
    if (!ht_disabled())
        real = api->route ? api->route(lookup->name, real, lookup->own)
                          : ht_route_function(lookup->name, real, lookup->caller);
    ht_real_clear_error();
    return (struct ht_route){NULL, real};
}

static struct ht_route route_default(const struct lookup *lookup)
{
    if (ht_real_lookup(RTLD_DEFAULT, lookup->name, lookup->version) != lookup->own)
        return lookup->as_asked;

    void *global = global_after_shim(lookup);
    return give(lookup, global ? global : ht_real_local(lookup->name, lookup->version, lookup->caller));
}

static struct ht_route route_next(const struct lookup *lookup)
{
    const struct link_map *caller = ht_map_at(lookup->caller);

    /* The wrapper is the answer only if the caller comes before the shim, with no definition in between. */
    for (const struct link_map *map = ht_own_map()->l_prev; map; map = map->l_prev) {
        if (map == caller)
            return give(lookup, global_after_shim(lookup));
        if (ht_symbol_find(ht_object_of(map), lookup->name, lookup->version))
            break;
    }
    return lookup->as_asked;
}

static struct ht_route route_handle(const struct lookup *lookup, void *handle)
{
    void *found = ht_real_lookup(handle, lookup->name, lookup->version);
    struct link_map *map = NULL;

    if (found == lookup->own) /* the program's own handle */
        return give(lookup, global_after_shim(lookup));
    if (!found || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0 || map == ht_map_at(lookup->caller))
        return lookup->as_asked;
    return give(lookup, found);
}

struct ht_route ht_route_dlvsym(void *handle, const char *name, const char *version, const void *caller)
{
    struct ht_route as_asked = {ht_real_dlsym(version != NULL), NULL};
    if (!name || !api_naming(name))
        return as_asked;

    struct lookup lookup = {name, version, caller, own_export(name, version), as_asked};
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
