/* Rank 0 waits for more requests than the log lists. The last is rank 2's, and the only one that is missing.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { COUNT = 200 };

int main(int argc, char **argv)
{
    static MPI_Request requests[COUNT];
    static MPI_Status statuses[COUNT];
    static int values[COUNT];
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; rank == 0 && i < COUNT; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, i < COUNT - 1 ? 1 : 2, i, MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; rank == 1 && i < COUNT - 1; i++)
        MPI_Send(&i, 1, MPI_INT, 0, i, MPI_COMM_WORLD);
    puts("started");
    fflush(stdout);
    if (rank == 0)
        MPI_Waitall(COUNT, requests, statuses);
    else
        pause();
    return MPI_Finalize();
}
