/* usage: bad_argument CALL ARGUMENT RANK. Four ranks make the call, and that one passes a bad argument. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define BAD(name) (rank == culprit && strcmp(argv[2], name) == 0)
#define CALL(name, ...)              \
    if (strcmp(argv[1], #name) == 0) \
    MPI_##name(__VA_ARGS__)

int main(int argc, char **argv)
{
    static int data[8], results[8];
    int rank, culprit = (int)strtol(argv[3], NULL, 10);
    MPI_Request request = MPI_REQUEST_NULL, other = MPI_REQUEST_NULL;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    int *out = BAD("buffer") ? NULL : data, *in = BAD("buffer") ? NULL : results;
    int count = BAD("count") ? -3 : 2, tag = BAD("tag") ? -7 : 1, root = BAD("root") ? 9 : 0;
    int peer = BAD("rank") ? 9 : rank ^ 1;
    MPI_Datatype type = BAD("datatype") ? MPI_DATATYPE_NULL : MPI_INT;
    MPI_Comm comm = BAD("communicator") ? MPI_COMM_NULL : MPI_COMM_WORLD;
    MPI_Op op = BAD("operation") ? MPI_OP_NULL : MPI_SUM;

    if (strstr(argv[1], "end") && !strstr(argv[1], "recv"))
        MPI_Irecv(results, 2, MPI_INT, rank ^ 1, 1, MPI_COMM_WORLD, &other);
    else if (strstr(argv[1], "ecv") && !strstr(argv[1], "end"))
        MPI_Isend(data, 2, MPI_INT, rank ^ 1, 1, MPI_COMM_WORLD, &other);

    CALL(Send, out, count, type, peer, tag, comm);
    CALL(Isend, out, count, type, peer, tag, comm, &request);
    CALL(Recv, in, count, type, peer, tag, comm, MPI_STATUS_IGNORE);
    CALL(Irecv, in, count, type, peer, tag, comm, &request);
    CALL(Sendrecv, out, count, type, peer, tag, in, count, type, peer, tag, comm, MPI_STATUS_IGNORE);
    CALL(Bcast, out, count, type, root, comm);
    CALL(Reduce, out, in, count, type, op, root, comm);
    CALL(Allreduce, out, in, count, type, op, comm);
    CALL(Gather, out, count, type, in, count, type, root, comm);
    CALL(Scatter, out, count, type, in, count, type, root, comm);
    CALL(Allgather, out, count, type, in, count, type, comm);
    CALL(Alltoall, out, count, type, in, count, type, comm);

    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Wait(&other, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
