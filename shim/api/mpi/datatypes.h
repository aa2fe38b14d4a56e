/* The sizes of datatypes, noted when MPI may be asked, for the watchdog, which may not ask. */
#ifndef HT_MPI_DATATYPES_H
#define HT_MPI_DATATYPES_H

#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Slow path, after MPI_Init. Notes the predefined datatypes. */
void ht_mpi_datatypes_start(void);

/* Slow path; errno is kept. Notes the datatype at `address`, which has just been committed. */
void ht_mpi_datatype_committed(uintptr_t address);
void ht_mpi_datatype_freed(uint32_t handle);

/* Any context. Returns a datatype's size in bytes, or 0 if it is not known. */
uint32_t ht_mpi_datatype_size(uint32_t handle);

#pragma GCC visibility pop
#endif
