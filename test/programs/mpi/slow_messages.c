/* Two ranks whose every receive has its send, although no call that they wait in shows it. */
#include <mpi.h>

enum { BYTES = 1 << 20 };

static char out[BYTES], in[BYTES], attached[BYTES + MPI_BSEND_OVERHEAD];

int main(int argc, char **argv)
{
    MPI_Request request;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Buffer_attach(attached, sizeof attached);

    MPI_Isend(out, BYTES, MPI_CHAR, !rank, 1, MPI_COMM_WORLD, &request);
    MPI_Recv(in, BYTES, MPI_CHAR, !rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    if (rank == 0)
        MPI_Bsend(out, BYTES, MPI_CHAR, 1, 2, MPI_COMM_WORLD);
    else
        MPI_Recv(in, BYTES, MPI_CHAR, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
