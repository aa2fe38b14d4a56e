#include "shim/api/mpi/binding.h"

#include "shim/api/mpi/library.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <errno.h>
#include <string.h>

enum { SITE_BITS = 10, SITE_PROBES = 8, BEING_WRITTEN = 1 };

void *ht_mpi_for_everyone[HT_MPI_SYMBOLS];

/* The answer for one symbol and return address, which holds until the loader loads or unloads something. */
static struct site {
    uintptr_t key;
    struct ht_mpi_target target;
    uint32_t changes;
    bool lasting; /* its function stays loaded */
} sites[(1 << SITE_BITS) + SITE_PROBES];

static uint32_t changes; /* the loader's count, when it was last asked */

/* An address in the MPI whose functions dlsym has been asked for, as by ctypes. */
static void *routed;

static int read_changes(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(uint32_t *)count = (uint32_t)(info->dlpi_adds + info->dlpi_subs);
    return 1;
}

static uint32_t ask_for_changes(void)
{
    uint32_t count = 0;
    ht_objects_each(read_changes, &count);
    if (count != HT_LOAD(changes))
        HT_STORE(changes, count);
    return count;
}

/* A profiler passes calls on by their PMPI names, or to what dlsym gives it. */
static bool is_profiler(const struct link_map *map)
{
    return ht_object_imports(ht_object_of(map), "PMPI_") || ht_object_imports(ht_object_of(map), "dlsym");
}

static enum ht_mpi_owner owner_of(void *function, const void *caller)
{
    const struct link_map *map = ht_map_at(function);
    void *in_mpi = function;

    if (map && !ht_mpi_is_real(map) && is_profiler(map))
        map = ht_map_at(in_mpi = ht_real_for_caller("PMPI_Comm_group", caller));
    if (!map || !ht_mpi_is_real(map))
        return HT_MPI_STAND_IN;
    if (!ht_mpi_is_known(map))
        return HT_MPI_OTHER;
    if (!ht_mpi_adopt(map))
        return HT_MPI_STAND_IN;
    ht_real_keep(in_mpi);
    ht_real_keep(function);
    return HT_MPI_KNOWN;
}

static struct site look_up(unsigned symbol, const void *caller)
{
    char name[HT_MPI_NAME_MAX];
    void *everyones = ht_real_from_start(ht_mpi_symbol_name(symbol, name), NULL);
    void *function = everyones ? everyones : ht_real_for_caller(name, caller);
    void *owned = function ? function : ht_real_for_caller("PMPI_Comm_group", caller);
    enum ht_mpi_owner owner = owned ? owner_of(owned, caller) : HT_MPI_STAND_IN;

    /* MPI_Abort is logged even from inside another call, which is the slow path's work. */
    if (everyones && owner == HT_MPI_KNOWN && ht_mpi_id_of(symbol) != HT_CALL_MPI_Abort)
        HT_STORE(ht_mpi_for_everyone[symbol], everyones);
    return (struct site){.target = {function, owner}, .lasting = everyones || owner == HT_MPI_KNOWN};
}

static bool read_site(const struct site *site, uintptr_t key, struct site *copy)
{
    if (HT_LOAD(site->key) != key)
        return false;
    *copy = *site;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return HT_LOAD(site->key) == key;
}

/* Asking the loader takes its lock, so a lasting answer is doubted only by MPI_Init: the caller may have been
 * unloaded, and another put at its address. */
static struct ht_mpi_target target_in_scope(unsigned symbol, const void *caller)
{
    uintptr_t key = (uintptr_t)caller << 12 | symbol;
    struct site *first = &sites[ht_mpi_hash((uint32_t)(key ^ key >> 16), SITE_BITS)], *site = first, known;
    bool starts = ht_mpi_row_of(ht_mpi_id_of(symbol))->kind == HT_MPI_INIT;

    while (site < first + SITE_PROBES && HT_LOAD(site->key) && HT_LOAD(site->key) != key)
        site++;
    if (read_site(site, key, &known) &&
        known.changes == (known.lasting && !starts ? HT_LOAD(changes) : ask_for_changes()))
        return known.target;

    int saved = errno;
    uint32_t count = ask_for_changes();
    known = look_up(symbol, caller);
    known.changes = count;
    known.key = BEING_WRITTEN;
    if (HT_SWAP(site->key, BEING_WRITTEN) != BEING_WRITTEN) {
        *site = known;
        HT_STORE(site->key, key);
    }
    errno = saved;
    return known.target;
}

struct search {
    const char *name;
    void *newest;
};

static int note_definition(struct dl_phdr_info *info, size_t size, void *context)
{
    struct search *search = context;
    void *function = ht_symbol_address(ht_object_in(info), search->name, NULL);

    (void)size;
    if (function && !ht_is_own_code(function))
        search->newest = function;
    return 0;
}

static bool is_found(struct ht_mpi_target target)
{
    return target.function || target.owner != HT_MPI_STAND_IN;
}

/* The return address tells nothing if the call came through a pointer, or was the last thing that a plugin's
 * function did. The best stand-ins for it are, in order: the MPI that dlsym was asked for, the thread's last
 * caller if nothing has been loaded since, and the newest library that defines the name. */
struct ht_mpi_target ht_mpi_target(unsigned symbol, const void *caller)
{
    static __thread const void *last_caller;
    static __thread uint32_t last_changes;
    struct ht_mpi_target target = {HT_LOAD(ht_mpi_for_everyone[symbol]), HT_MPI_KNOWN};

    if (target.function)
        return target;
    if (!is_found(target = target_in_scope(symbol, caller))) {
        char name[HT_MPI_NAME_MAX];
        struct search search = {ht_mpi_symbol_name(symbol & ~HT_MPI_LARGE, name), NULL};

        caller = HT_LOAD(routed) ? HT_LOAD(routed) : last_changes == HT_LOAD(changes) ? last_caller : NULL;
        if (!caller || !is_found(target = target_in_scope(symbol, caller))) {
            ht_objects_each(note_definition, &search);
            target = target_in_scope(symbol, caller = search.newest);
        }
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
