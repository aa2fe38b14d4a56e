#include "shim/api/mpi/datatypes.h"

#include "shim/api/mpi/comms.h"
#include "shim/api/mpi/library.h"
#include "shim/base/system.h"

#include <errno.h>

enum { DERIVED_BITS = 9 };

static const char open_mpi_names[][19] = {
    "byte",
    "packed",
    "char",
    "signed_char",
    "unsigned_char",
    "short",
    "unsigned_short",
    "int",
    "unsigned",
    "long",
    "unsigned_long",
    "long_long_int",
    "unsigned_long_long",
    "float",
    "double",
    "long_double",
    "c_bool",
    "int8_t",
    "int16_t",
    "int32_t",
    "int64_t",
    "uint8_t",
    "uint16_t",
    "uint32_t",
    "uint64_t",
    "c_float_complex",
    "c_double_complex",
    "cxx_bool",
    "cxx_cplex",
    "cxx_dblcplex",
    "2int",
    "float_int",
    "double_int",
    "aint",
    "offset",
    "count",
    "character",
    "logical",
    "integer",
    "integer4",
    "integer8",
    "real",
    "real4",
    "real8",
    "dblprec",
    "cplex",
    "dblcplex",
    "complex8",
    "complex16",
};

/* An entry is one word, a handle above a size, so that it changes at once. The last committed wins a place.
 */
static uint64_t predefined[HT_COUNT(open_mpi_names)], derived[1 << DERIVED_BITS];

static uint64_t measure(uintptr_t handle)
{
    long long size = 0;

    if (!handle || ht_mpi.type_size_x(handle, &size) != HT_MPI_SUCCESS || size < 0 || size > UINT32_MAX)
        return 0;
    return (uint64_t)handle << 32 | (uint64_t)size;
}

void ht_mpi_datatypes_start(void)
{
    char name[32];

    for (size_t i = 0; i < HT_COUNT(predefined) && ht_mpi.flavour == HT_MPI_OPEN_MPI; i++)
        predefined[i] = measure(ht_mpi_variable(HT_FORMAT(name, "ompi_mpi_%s", open_mpi_names[i])));
}

void ht_mpi_datatype_committed(uintptr_t address)
{
    if (ht_mpi.flavour == HT_MPI_UNKNOWN)
        return;

    int saved = errno;
    uintptr_t handle = ht_mpi_handle_at(address);
    HT_STORE(derived[ht_mpi_hash((uint32_t)handle, DERIVED_BITS)], measure(handle));
    errno = saved;
}

void ht_mpi_datatype_freed(uint32_t handle)
{
    uint64_t *entry = &derived[ht_mpi_hash(handle, DERIVED_BITS)];

    if (HT_LOAD(*entry) >> 32 == handle)
        HT_STORE(*entry, 0);
}

uint32_t ht_mpi_datatype_size(uint32_t handle)
{
    uint64_t entry = HT_LOAD(derived[ht_mpi_hash(handle, DERIVED_BITS)]);

    if (ht_mpi.flavour == HT_MPI_MPICH && HT_MPICH_IS_PREDEFINED(handle))
        return HT_MPICH_DATATYPE_SIZE(handle);
    for (size_t i = 0; i < HT_COUNT(predefined) && entry >> 32 != handle; i++)
        entry = predefined[i];
    return entry >> 32 == handle ? (uint32_t)entry : 0;
}
