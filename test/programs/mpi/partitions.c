/* Rank 0 waits for a partition that rank 1 never marks as ready. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#if MPI_VERSION >= 4
int main(int argc, char **argv)
{
    int rank, value = 0, arrived = 0;
    MPI_Request request;
    MPI_Session session;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    if (rank == 0)
        MPI_Precv_init(&value, 1, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Psend_init(&value, 1, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    dprintf(STDOUT_FILENO, "started\n");
    while (rank == 0 && !arrived)
        MPI_Parrived(request, 0, &arrived);
    return pause();
}
#endif
