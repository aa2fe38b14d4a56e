#include "shim/api/mpi/library.h"

#include "shim/api/mpi/retract.h"
#include "shim/base/system.h"
#include "shim/elf/keep.h"
#include "shim/elf/modules.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <stdlib.h>
#include <string.h>

struct ht_mpi_real ht_mpi_real[HT_MPI_ROWS * HT_MPI_VARIANTS];
struct ht_mpi_library ht_mpi;

/* No soname is preferred: the first library that defines a name may be a profiler, or a serial stand-in. */
static void *find(const char *name)
{
    static const char *const any_library[] = {NULL};
    return ht_real_find(name, NULL, any_library);
}

const char *ht_mpi_symbol_name(unsigned symbol, char name[HT_MPI_NAME_MAX])
{
    return ht_format(name, HT_MPI_NAME_MAX, "%s%s%s", symbol & HT_MPI_PROFILING ? "P" : "",
                     ht_call_info(HT_MPI_FIRST_ID + symbol / HT_MPI_VARIANTS)->name,
                     symbol & HT_MPI_LARGE ? "_c" : "");
}

static void publish(unsigned symbol, void *function)
{
    if (function) {
        HT_STORE(ht_mpi_real[symbol].function, function);
        HT_STORE(ht_mpi_real[symbol].found, ht_mpi_found_mark());
    }
}

void *ht_mpi_resolve(unsigned symbol)
{
    static const bool has_large[] = {
#define HT_CALL(name, class, manner, kind, arity, large, ...) large,
#include "shim/api/mpi/calls.def"
#undef HT_CALL
    };
    static bool resolved;
    char name[HT_MPI_NAME_MAX];
    void *real = find(ht_mpi_symbol_name(symbol, name));

    publish(symbol, real);
    if (!real || HT_SWAP(resolved, true))
        return real;

    bool large = find("MPI_Send_c") != NULL;
    for (unsigned other = 0; other < HT_COUNT(ht_mpi_real); other++)
        if (!(other & HT_MPI_LARGE) || (large && has_large[other / HT_MPI_VARIANTS]))
            publish(other, find(ht_mpi_symbol_name(other, name)));
    ht_mpi_retract();
    return real;
}

void ht_mpi_unbind(void)
{
    for (struct ht_mpi_real *real = ht_mpi_real; real < ht_mpi_real + HT_COUNT(ht_mpi_real); real++)
        if (HT_LOAD(real->found) && ht_is_gone(real->function))
            HT_STORE(real->found, 0);
    if (ht_is_gone(ht_mpi.comm_group))
        HT_STORE(ht_mpi.flavour, HT_MPI_UNKNOWN);
}

uintptr_t ht_mpi_variable(const char *name)
{
    void *original = find(name);
    if (!original)
        return 0;

    /* An executable that refers to the variable has a copy of it, which the library then uses too. */
    void *copy = ht_symbol_address(ht_object_of(ht_first_map()), name, NULL);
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
    int (*get)(char *, int *) = find("PMPI_Get_library_version");
    char *text = calloc(1, LONGEST);
    int length;

    if (get && text && get(text, &length) == HT_MPI_SUCCESS) {
        text[strcspn(text, "\n")] = '\0';
        HT_FORMAT(library->version, "%s", text);
    }
    free(text);
}

/* MPI 5's standard ABI has other handles, though its libraries have the same insides. */
static bool has_standard_abi(void)
{
    int (*get)(int *, int *) = find("PMPI_Abi_get_version");
    uintptr_t init = (uintptr_t)ht_mpi_real[HT_MPI_PROFILING].function;
    struct ht_module module;
    int major = -1, minor = -1;

    if (ht_module_find(init, &module) && strstr(module.path, "libmpi_abi"))
        return true;
    return get && get(&major, &minor) == HT_MPI_SUCCESS && major > 0;
}

static bool is_open_mpi(struct ht_mpi_library *library)
{
    *library = (struct ht_mpi_library){
        .flavour = HT_MPI_OPEN_MPI,
        .any_source = HT_OPEN_MPI_ANY_SOURCE,
        .proc_null = HT_OPEN_MPI_PROC_NULL,
        .root = HT_OPEN_MPI_ROOT,
        .null_request = (uint32_t)ht_mpi_variable("ompi_request_null"),
        .finished_request = (uint32_t)ht_mpi_variable("ompi_request_empty"),
        .handle_size = sizeof(void *),
        .world = ht_mpi_variable("ompi_mpi_comm_world"),
        .self = ht_mpi_variable("ompi_mpi_comm_self"),
        .null_comm = ht_mpi_variable("ompi_mpi_comm_null"),
    };
    if (!library->world || !library->self || !library->null_comm)
        return false;
    read_version(library);
    return true;
}

/* A wrong guess would pass MPI a bad handle and end the job, so it takes both a symbol and a name. */
static bool is_mpich(struct ht_mpi_library *library)
{
    *library = (struct ht_mpi_library){
        .flavour = HT_MPI_MPICH,
        .any_source = HT_MPICH_ANY_SOURCE,
        .proc_null = HT_MPICH_PROC_NULL,
        .root = HT_MPICH_ROOT,
        .null_request = HT_MPICH_REQUEST_NULL,
        .handle_size = sizeof(int),
        .world = HT_MPICH_COMM_WORLD,
        .self = HT_MPICH_COMM_SELF,
        .null_comm = HT_MPICH_COMM_NULL,
    };
    if (!find("MPIR_Dup_fn"))
        return false;
    read_version(library);
    return strstr(library->version, "MPICH") || strstr(library->version, "MVAPICH") ||
           strstr(library->version, "Intel(R) MPI");
}

static bool find_queries(struct ht_mpi_library *library)
{
#define FIND(member, name) (library->member = find(name))
    return FIND(comm_group, "PMPI_Comm_group") && FIND(comm_remote_group, "PMPI_Comm_remote_group") &&
           FIND(comm_test_inter, "PMPI_Comm_test_inter") && FIND(group_size, "PMPI_Group_size") &&
           FIND(group_rank, "PMPI_Group_rank") && FIND(group_incl, "PMPI_Group_incl") &&
           FIND(group_translate_ranks, "PMPI_Group_translate_ranks") && FIND(group_free, "PMPI_Group_free") &&
           FIND(type_size_x, "PMPI_Type_size_x");
#undef FIND
}

void ht_mpi_recognize(void)
{
    struct ht_mpi_library library;
    uintptr_t world = 0;

    if (!(is_open_mpi(&library) || is_mpich(&library)) || has_standard_abi() || !find_queries(&library) ||
        library.comm_group(library.world, &world) != HT_MPI_SUCCESS)
        return;
    library.group_rank(world, &library.rank);
    library.group_size(world, &library.size);
    library.group_free(&world);

    /* The watchdog goes by the flavour, so that comes last. */
    enum ht_mpi_flavour flavour = library.flavour;
    library.flavour = HT_MPI_UNKNOWN;
    ht_mpi = library;
    HT_STORE(ht_mpi.flavour, flavour);
}
