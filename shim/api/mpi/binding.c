#include "shim/api/mpi/binding.h"

#include "shim/api/mpi/library.h"
#include "shim/elf/bindings.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <errno.h>

static struct ht_real reals[HT_MPI_SYMBOLS];
static void *routed;     /* an address in the MPI whose functions dlsym has been asked for, as by ctypes */
static uint64_t changes; /* how often the loader had loaded or unloaded something, at the last census */

struct census {
    const char *name;
    unsigned count;
    void *newest;
};

static int count_definition(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *context)
{
    struct census *census = context;
    void *function = census->name ? ht_symbol_address(ht_object_in(object), census->name, NULL) : NULL;

    HT_STORE(changes, object->dlpi_adds + object->dlpi_subs);
    if (function && !ht_is_own_code(function)) {
        census->newest = function;
        census->count++;
    }
    return !census->name;
}

/* With no name, this only brings `changes` up to date. */
static struct census take_census(const char *name)
{
    struct census census = {.name = name};
    ht_objects_each(count_definition, &census);
    return census;
}

/* Returns an address in the MPI that a profiler passes calls on to, or NULL if `map` is no profiler. Serial
 * libraries use dlsym too, so that marks only one that came with the program. */
static void *behind_profiler(const struct link_map *map, const void *caller)
{
    if (ht_object_imports(ht_object_of(map), "PMPI_"))
        return ht_real_for_caller("PMPI_Comm_group", caller);
    if (ht_object_is_initial(map) && ht_object_imports(ht_object_of(map), "dlsym"))
        return ht_real_from_start("PMPI_Comm_group", NULL);
    return NULL;
}

static enum ht_mpi_owner owner_of(void *function, const void *caller)
{
    static bool kept;
    const struct link_map *map = ht_map_at(function);
    void *in_mpi = function;

    if (map && !ht_mpi_is_real(map))
        map = ht_map_at(in_mpi = behind_profiler(map, caller));
    if (!map || !ht_mpi_is_real(map))
        return HT_MPI_STAND_IN;
    if (!ht_mpi_is_known(map))
        return HT_MPI_OTHER;
    if (!ht_mpi_adopt(map))
        return HT_MPI_STAND_IN;
    if (!HT_SWAP(kept, true))
        ht_real_keep(in_mpi);
    return HT_MPI_KNOWN;
}

/* A binding with neither function nor owner says that the caller's scope does not tell. */
static const struct ht_binding *bind(unsigned symbol, const void *caller)
{
    char name[HT_MPI_NAME_MAX];
    void *everyones = ht_real_from_start(ht_mpi_symbol_name(symbol, name), NULL), *owned = everyones;
    struct ht_binding binding = {0, UINTPTR_MAX, everyones, .owner = &reals[symbol]};

    if (!everyones) {
        struct ht_extent extent = ht_extent_at(caller);
        unsigned count = take_census(name).count;
        binding.start = extent.start;
        binding.size = extent.size ? extent.size : 1;
        if (count > 1 || ht_real_local(name, NULL, caller))
            binding.function = ht_real_for_caller(name, caller);
        owned = count ? binding.function : ht_real_for_caller("PMPI_Comm_group", caller);
    }
    binding.recognized = (int)owner_of(owned, caller);
    return ht_binding_remember(&binding);
}

static bool find(unsigned symbol, const void *caller, struct ht_mpi_target *target)
{
    const struct ht_binding *binding = ht_binding_of(&reals[symbol], caller);

    if (!binding) {
        int saved = errno;
        binding = bind(symbol, caller);
        errno = saved;
    }
    *target = (struct ht_mpi_target){binding->function, (enum ht_mpi_owner)binding->recognized,
                                     binding->size == UINTPTR_MAX};
    return target->function || target->owner != HT_MPI_STAND_IN;
}

/* The return address tells nothing if the call came through a pointer, or was the last thing that a plugin's
 * function did. In its place come, in this order: the MPI that dlsym was asked for, the thread's last caller
 * if nothing has been loaded since, and the newest library that defines the name. */
struct ht_mpi_target ht_mpi_target(unsigned symbol, const void *caller)
{
    static __thread const void *last_caller;
    static __thread uint64_t last_changes;
    struct ht_mpi_target target;
    char name[HT_MPI_NAME_MAX];

    if (!find(symbol, caller, &target) && !((caller = HT_LOAD(routed)) && find(symbol, caller, &target))) {
        take_census(NULL);
        caller = last_changes == HT_LOAD(changes) ? last_caller : NULL;
        if (!caller || !find(symbol, caller, &target))
            find(symbol, caller = take_census(ht_mpi_symbol_name(symbol & ~HT_MPI_LARGE, name)).newest,
                 &target);
    }
    last_caller = caller;
    last_changes = HT_LOAD(changes);
    return target;
}

void *ht_mpi_route(const char *name, void *real, void *wrapper)
{
    if (ht_real_for_caller(name, real) != real || owner_of(real, real) == HT_MPI_STAND_IN)
        return real;
    if (!HT_CAS(routed, NULL, real) && ht_real_for_caller(name, HT_LOAD(routed)) != real)
        return real;
    return wrapper;
}
