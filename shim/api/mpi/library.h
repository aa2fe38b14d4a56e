/* The real MPI: how it is told from a stand-in, and which ABI it has. Slow path; the variables are for any
 * context. */
#ifndef HT_MPI_LIBRARY_H
#define HT_MPI_LIBRARY_H

#include "shim/api/mpi/calls.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { HT_MPI_ANY_TAG = -1, HT_MPI_UNDEFINED = -32766, HT_MPI_SUCCESS = 0 };
enum { HT_MPI_DISTRIBUTED_GRAPH = 3 };
enum { HT_MPI_ERROR_OTHER = 16 }; /* an error class in every MPI */

/* What differs between the two ABIs. */
enum {
    HT_OPEN_MPI_ANY_SOURCE = -1,
    HT_OPEN_MPI_ROOT = -4,
    HT_MPICH_ANY_SOURCE = -2,
    HT_MPICH_ROOT = -3,
    HT_MPICH_COMM_WORLD = 0x44000000,
    HT_MPICH_COMM_SELF = 0x44000001,
    HT_MPICH_COMM_NULL = 0x04000000,
    HT_MPICH_REQUEST_NULL = 0x2c000000,
};
#define HT_MPICH_IS_PREDEFINED(handle) ((uint32_t)(handle) >> 30 == 1)
#define HT_MPICH_DATATYPE_SIZE(predefined) ((uint32_t)(predefined) >> 8 & 0xff)

enum ht_mpi_flavour { HT_MPI_UNKNOWN, HT_MPI_OPEN_MPI, HT_MPI_MPICH };

/* A predefined handle is a number in MPICH, and the address of a variable in Open MPI. */
struct ht_mpi_predefined {
    uintptr_t number;
    const char *variable;
};

struct ht_mpi_abi {
    enum ht_mpi_flavour flavour;
    size_t handle_size, status_size;
    int any_source, root, cartesian, graph, bad_argument, unsupported;
    uintptr_t in_place;
    struct ht_mpi_predefined world, self, null_comm, null_request, finished_request, packed;
};

/* All zeros until MPI_Init has returned, and for ever if the MPI is not recognized. */
struct ht_mpi_library {
    uint32_t null_request;
    enum ht_mpi_flavour flavour;
    int rank, size;
    int any_source, root;
    uint32_t finished_request; /* what Open MPI gives for all that complete at once */
    size_t handle_size;
    uintptr_t world, self, null_comm;
    char version[128];

    /* Local queries, which send nothing. */
    int (*comm_group)(uintptr_t comm, uintptr_t *group);
    int (*comm_remote_group)(uintptr_t comm, uintptr_t *group);
    int (*comm_test_inter)(uintptr_t comm, int *inter);
    int (*group_size)(uintptr_t group, int *size);
    int (*group_rank)(uintptr_t group, int *rank);
    int (*group_incl)(uintptr_t group, int count, const int *ranks, uintptr_t *subset);
    int (*group_translate_ranks)(uintptr_t from, int count, const int *ranks, uintptr_t to, int *results);
    int (*group_free)(uintptr_t *group);
    int (*type_size_x)(uintptr_t datatype, long long *size);
};
extern struct ht_mpi_library ht_mpi;

/* These two go by an object's symbols, and call nothing in it. Every real MPI has the profiling interface,
 * which a serial stand-in has no use for. A known one is Open MPI, an MPICH, or has the standard ABI of
 * MPI 5. */
struct link_map;
bool ht_mpi_is_real(const struct link_map *map);
bool ht_mpi_is_known(const struct link_map *map);

/* Makes a known MPI the one that all below is about. Returns false if another is. It must stay loaded. */
bool ht_mpi_adopt(const struct link_map *map);

/* Any context. Says whether an address lies in it. */
bool ht_mpi_holds(const void *address);

/* Returns its ABI, or NULL for the standard one. */
const struct ht_mpi_abi *ht_mpi_abi(void);
uintptr_t ht_mpi_predefined(struct ht_mpi_predefined handle);

/* Returns one of its functions, or NULL. */
void *ht_mpi_function(const char *name);

/* Fills in ht_mpi, if it is sure of the ABI. MPI must be initialized. */
void ht_mpi_recognize(void);

/* Returns the address of one of the library's variables, as the program sees it, or 0. */
uintptr_t ht_mpi_variable(const char *name);

/* Returns the whole handle that MPI has stored at an address. */
uintptr_t ht_mpi_handle_at(uintptr_t address);

#pragma GCC visibility pop
#endif
