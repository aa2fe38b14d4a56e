/* Calls that the shim exports and the MPI lacks. A program built for several MPIs, such as mpi4py's wheel,
 * refers weakly to newer calls and uses each whose address is not null, so the exports must work on an older
 * MPI. */
#ifndef HT_MPI_FORWARD_H
#define HT_MPI_FORWARD_H

#include "shim/api/mpi/calls.h"

/* Slow path. Makes the call of ht_mpi_next out of older ones, or fails as the MPI would for a bad argument.
 */
__attribute__((visibility("hidden"))) int ht_mpi_forward(HT_MPI_PARAMETERS(13));

#endif
