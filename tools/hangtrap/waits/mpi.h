/* The translator for MPI: the one place that knows what its calls mean. */
#ifndef HT_WAITS_MPI_H
#define HT_WAITS_MPI_H

#include "tools/hangtrap/waits/operation.h"

extern const struct ht_translator ht_mpi_translator;

#endif
