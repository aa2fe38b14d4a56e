/* Two ranks swap a message large enough to be registered, and check it. */
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 1 << 17 };

int main(int argc, char **argv)
{
    static int sent[COUNT], received[COUNT];
    int rank, wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < COUNT; i++)
        sent[i] = i + rank;
    MPI_Sendrecv(sent, COUNT, MPI_INT, !rank, 0, received, COUNT, MPI_INT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        wrong += received[i] != i + !rank;
    puts(wrong ? "damaged" : "intact");
    MPI_Finalize();
    return wrong != 0;
}
