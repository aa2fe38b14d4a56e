/* The real MPI: its functions, and which ABI it has. Slow path; the variables are for any context. */
#ifndef HT_MPI_LIBRARY_H
#define HT_MPI_LIBRARY_H

#include "shim/api/mpi/calls.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* The names that one row stands for, such as MPI_Send, PMPI_Send, MPI_Send_c and PMPI_Send_c. */
enum { HT_MPI_PROFILING = 1, HT_MPI_LARGE = 2, HT_MPI_VARIANTS = 4 };

enum ht_mpi_index {
#define HT_CALL(name, ...) HT_MPI_INDEX_##name,
#include "shim/api/mpi/calls.def"
#undef HT_CALL
    HT_MPI_ROWS
};
#define HT_MPI_FIRST_ID HT_CALL_MPI_Init

/* By row times HT_MPI_VARIANTS, plus the variant. All zeros until found. */
struct ht_mpi_real {
    void *function;
    uintptr_t found; /* then ht_mpi_found_mark() */
};

/* Returns what lets a wrapper test for "found, and the slot is idle" with one comparison. */
uintptr_t ht_mpi_found_mark(void);

extern struct ht_mpi_real ht_mpi_real[HT_MPI_ROWS * HT_MPI_VARIANTS];

enum { HT_MPI_NAME_MAX = 64 };
const char *ht_mpi_symbol_name(unsigned symbol, char name[HT_MPI_NAME_MAX]);

/* Finds one of those, or returns NULL. The first success finds all the others too. */
void *ht_mpi_resolve(unsigned symbol);

enum { HT_MPI_ANY_TAG = -1, HT_MPI_UNDEFINED = -32766, HT_MPI_SUCCESS = 0 };
enum { HT_MPI_ERROR_OTHER = 16 }; /* an error class in every MPI */

/* What differs between the two ABIs. */
enum {
    HT_OPEN_MPI_ANY_SOURCE = -1,
    HT_OPEN_MPI_PROC_NULL = -2,
    HT_OPEN_MPI_ROOT = -4,
    HT_MPICH_ANY_SOURCE = -2,
    HT_MPICH_PROC_NULL = -1,
    HT_MPICH_ROOT = -3,
    HT_MPICH_COMM_WORLD = 0x44000000,
    HT_MPICH_COMM_SELF = 0x44000001,
    HT_MPICH_COMM_NULL = 0x04000000,
    HT_MPICH_REQUEST_NULL = 0x2c000000,
};
#define HT_MPICH_IS_PREDEFINED(handle) ((uint32_t)(handle) >> 30 == 1)
#define HT_MPICH_DATATYPE_SIZE(predefined) ((uint32_t)(predefined) >> 8 & 0xff)

enum ht_mpi_flavour { HT_MPI_UNKNOWN, HT_MPI_OPEN_MPI, HT_MPI_MPICH };

/* All zeros until MPI_Init has returned, and for ever if the MPI is not recognized. */
struct ht_mpi_library {
    uint32_t null_request;
    enum ht_mpi_flavour flavour;
    int rank, size;
    int any_source, proc_null, root;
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

/* Fills in ht_mpi, if the MPI is of a known kind. MPI must be initialized. */
void ht_mpi_recognize(void);

/* Returns the address of one of the library's variables, as the program sees it, or 0. */
uintptr_t ht_mpi_variable(const char *name);

/* Returns the whole handle that MPI has stored at an address. */
uintptr_t ht_mpi_handle_at(uintptr_t address);

/* Drops the functions of a library that has been unloaded. */
void ht_mpi_unbind(void);

#pragma GCC visibility pop
#endif
