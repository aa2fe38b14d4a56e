/* A profiler that finds MPI by dlsym, and so makes no call by a PMPI name. */
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv)
{
    puts("profiled");
    return ((__typeof__(MPI_Init) *)dlsym(RTLD_NEXT, "MPI_Init"))(argc, argv);
}
