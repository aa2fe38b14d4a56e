/* Takes back the wrappers of calls that the loaded MPI lacks.
 *
 * A program built for several MPIs, such as mpi4py's wheel, refers weakly to newer calls like MPI_Send_c, and
 * uses each one whose address is not null. The shim's exports would make them all seem to exist. */
#ifndef HT_MPI_RETRACT_H
#define HT_MPI_RETRACT_H

/* Slow path, once the real functions have been found. Makes weak references to the others null again, in the
 * objects that are loaded and in those to come. */
__attribute__((visibility("hidden"))) void ht_mpi_retract(void);

#endif
