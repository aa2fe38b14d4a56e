#include "shim/api/mpi/library.h"

#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <stdlib.h>
#include <string.h>

struct ht_mpi_library ht_mpi;

static const struct link_map *adopted;
static struct ht_extent extent; /* of that */

static const struct ht_mpi_abi open_mpi = {
    .flavour = HT_MPI_OPEN_MPI,
    .handle_size = sizeof(void *),
    .status_size = 24,
    .any_source = HT_OPEN_MPI_ANY_SOURCE,
    .root = HT_OPEN_MPI_ROOT,
    .cartesian = 1,
    .graph = 2,
    .bad_argument = 13,
    .unsupported = 52,
    .in_place = 1,
    .world.variable = "ompi_mpi_comm_world",
    .self.variable = "ompi_mpi_comm_self",
    .null_comm.variable = "ompi_mpi_comm_null",
    .null_request.variable = "ompi_request_null",
    .finished_request.variable = "ompi_request_empty",
    .packed.variable = "ompi_mpi_packed",
};

static const struct ht_mpi_abi mpich = {
    .flavour = HT_MPI_MPICH,
    .handle_size = sizeof(int),
    .status_size = 20,
    .any_source = HT_MPICH_ANY_SOURCE,
    .root = HT_MPICH_ROOT,
    .cartesian = 2,
    .graph = 1,
    .bad_argument = 12,
    .unsupported = 44,
    .in_place = UINTPTR_MAX,
    .world.number = HT_MPICH_COMM_WORLD,
    .self.number = HT_MPICH_COMM_SELF,
    .null_comm.number = HT_MPICH_COMM_NULL,
    .null_request.number = HT_MPICH_REQUEST_NULL,
    .packed.number = 0x4c00010f,
};

static void *defined_in(const struct link_map *map, const char *name)
{
    return ht_symbol_address(ht_object_of(map), name, NULL);
}

/* A library with the standard ABI may have the insides of either kind. */
static const struct ht_mpi_abi *abi_of(const struct link_map *map)
{
    if (strstr(map->l_name, "libmpi_abi"))
        return NULL;
    return defined_in(map, open_mpi.world.variable) ? &open_mpi
           : defined_in(map, "MPIR_Dup_fn")         ? &mpich
                                                    : NULL;
}

bool ht_mpi_is_real(const struct link_map *map)
{
    return defined_in(map, "PMPI_Comm_group") && defined_in(map, "PMPI_Get_library_version");
}

bool ht_mpi_is_known(const struct link_map *map)
{
    return defined_in(map, "PMPI_Init") && (abi_of(map) || defined_in(map, "PMPI_Abi_get_version"));
}

bool ht_mpi_adopt(const struct link_map *map)
{
    if (HT_CAS(adopted, NULL, map))
        extent = ht_extent_at(map->l_ld);
    return HT_LOAD(adopted) == map;
}

bool ht_mpi_holds(const void *address)
{
    return (uintptr_t)address - extent.start < extent.size;
}

const struct ht_mpi_abi *ht_mpi_abi(void)
{
    return abi_of(adopted);
}

uintptr_t ht_mpi_predefined(struct ht_mpi_predefined handle)
{
    return handle.variable ? ht_mpi_variable(handle.variable) : handle.number;
}

void *ht_mpi_function(const char *name)
{
    return defined_in(adopted, name);
}

uintptr_t ht_mpi_variable(const char *name)
{
    void *original = defined_in(adopted, name);
    if (!original)
        return 0;

    /* An executable that refers to the variable has a copy of it, which the library then uses too. */
    void *copy = defined_in(ht_first_map(), name);
    return (uintptr_t)(copy ? copy : original);
}

uintptr_t ht_mpi_handle_at(uintptr_t address)
{
    uintptr_t handle = 0;
    memcpy(&handle, (const void *)address, ht_mpi.handle_size);
    return handle;
}

static void read_version(struct ht_mpi_library *library)
{
    enum { LONGEST = 16384 }; /* twice MPICH's MPI_MAX_LIBRARY_VERSION_STRING */
    int (*get)(char *, int *) = ht_mpi_function("PMPI_Get_library_version");
    char *text = calloc(1, LONGEST);
    int length;

    if (get && text && get(text, &length) == HT_MPI_SUCCESS) {
        text[strcspn(text, "\n")] = '\0';
        HT_FORMAT(library->version, "%s", text);
    }
    free(text);
}

/* A wrong guess would pass MPI a bad handle and end the job, so the library must agree with its symbols. */
static bool confirms(const struct ht_mpi_library *library)
{
    int (*get_standard_abi)(int *, int *) = ht_mpi_function("PMPI_Abi_get_version");
    int (*is_initialized)(int *) = ht_mpi_function("PMPI_Initialized");
    int major = -1, minor = -1, initialized = 0;

    if (!is_initialized || is_initialized(&initialized) != HT_MPI_SUCCESS || !initialized)
        return false;
    if (get_standard_abi && get_standard_abi(&major, &minor) == HT_MPI_SUCCESS && major > 0)
        return false;
    if (ht_mpi_abi() == &open_mpi)
        return library->self && library->null_comm;
    return strstr(library->version, "MPICH") || strstr(library->version, "MVAPICH") ||
           strstr(library->version, "Intel(R) MPI");
}

static bool find_queries(struct ht_mpi_library *library)
{
#define FIND(member, name) (library->member = ht_mpi_function(name))
    return FIND(comm_group, "PMPI_Comm_group") && FIND(comm_remote_group, "PMPI_Comm_remote_group") &&
           FIND(comm_test_inter, "PMPI_Comm_test_inter") && FIND(group_size, "PMPI_Group_size") &&
           FIND(group_rank, "PMPI_Group_rank") && FIND(group_incl, "PMPI_Group_incl") &&
           FIND(group_translate_ranks, "PMPI_Group_translate_ranks") && FIND(group_free, "PMPI_Group_free") &&
           FIND(type_size_x, "PMPI_Type_size_x");
#undef FIND
}

void ht_mpi_recognize(void)
{
    const struct ht_mpi_abi *abi = ht_mpi_abi();
    if (!abi)
        return;

    uintptr_t world = 0;
    struct ht_mpi_library library = {
        .null_request = (uint32_t)ht_mpi_predefined(abi->null_request),
        .any_source = abi->any_source,
        .root = abi->root,
        .finished_request = (uint32_t)ht_mpi_predefined(abi->finished_request),
        .handle_size = abi->handle_size,
        .world = ht_mpi_predefined(abi->world),
        .self = ht_mpi_predefined(abi->self),
        .null_comm = ht_mpi_predefined(abi->null_comm),
    };
    read_version(&library);
    if (!confirms(&library) || !find_queries(&library) ||
        library.comm_group(library.world, &world) != HT_MPI_SUCCESS)
        return;
    library.group_rank(world, &library.rank);
    library.group_size(world, &library.size);
    library.group_free(&world);

    /* The watchdog goes by the flavour, so that comes last. */
    ht_mpi = library;
    HT_STORE(ht_mpi.flavour, abi->flavour);
}
