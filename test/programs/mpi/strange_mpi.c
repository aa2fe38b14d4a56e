/* An MPI of no known kind. Its handles would crash anyone who took them for another's, and so would its
 * queries. */
#include <stdlib.h>
#include <unistd.h>

int MPI_Init(int *argc, char ***argv)
{
    return !argc || !argv;
}

int MPI_Comm_dup(long comm, long *copy)
{
    *copy = comm + 1;
    return 0;
}

int MPI_Barrier(long comm)
{
    while (comm)
        pause();
    return 0;
}

int PMPI_Get_library_version(void)
{
    abort();
}

int PMPI_Comm_group(void)
{
    abort();
}
