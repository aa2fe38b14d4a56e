/* A PMPI profiler, which prints each call that it sees. */
#include <mpi.h>
#include <stdio.h>

static void note(const char *name)
{
    printf("profiled %s\n", name);
    fflush(stdout);
}

int MPI_Init(int *argc, char ***argv)
{
    note("MPI_Init");
    return PMPI_Init(argc, argv);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    note("MPI_Allreduce");
    return PMPI_Allreduce(in, out, count, datatype, op, comm);
}
