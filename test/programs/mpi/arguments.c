/* Rank 0 waits for ever on requests of every sort, on communicators of every sort. The others sleep. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

#if MPI_VERSION >= 4 && !defined(OPEN_MPI)
#define MPI_Issend MPI_Issend_c
#endif

static int rank, buffer[16][1024], count;
static MPI_Request requests[16];

static void expect(int from, int tag, MPI_Comm comm)
{
    MPI_Irecv(buffer[count], 3, MPI_DOUBLE, from, tag, comm, &requests[count]);
    count++;
}

static MPI_Comm subset(int size, const int *ranks)
{
    MPI_Group world, group;
    MPI_Comm comm = MPI_COMM_NULL;
    int own;

    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, size, ranks, &group);
    MPI_Group_rank(group, &own);
    if (own != MPI_UNDEFINED)
        MPI_Comm_create_group(WORLD, group, 0, &comm);
    return comm;
}

/* Handles are reused, so that entries left over from these would show. */
static void churn(void)
{
    for (int i = 0; i < 20; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        expect(0, 99, comm);
        MPI_Send(&i, 0, MPI_INT, 0, 99, comm);
        MPI_Wait(&requests[--count], MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm half, inter, merged, copy;
    MPI_Datatype strided;
    MPI_Status statuses[16];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (rank == 0)
        churn();
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank % 2 ? 4 : 5, 0, &inter);
    MPI_Intercomm_merge(inter, rank % 2, &merged);
    MPI_Comm_idup(merged, &copy, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Comm irregular = subset(5, (int[]){5, 0, 1, 2, 3});
    MPI_Type_vector(5, 2, 4, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    puts("started");
    fflush(stdout);
    while (rank != 0)
        pause();

    expect(0, 1, half);
    expect(2, 2, inter);
    expect(3, 3, copy);
    expect(4, 4, irregular);
    expect(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
    MPI_Issend(buffer[count], 2, strided, 3, 5, WORLD, &requests[count]);
    MPI_Recv_init(buffer[++count], 7, MPI_CHAR, 2, 6, WORLD, &requests[6]);
    MPI_Start(&requests[count++]);
    MPI_Ibcast(buffer[count], 1, MPI_INT, 1, half, &requests[count]);
    requests[++count] = MPI_REQUEST_NULL;
    MPI_Waitall(count + 1, requests, statuses);
    return 0;
}
