/* Counts the instructions of MPI calls on one rank, where none has to wait. Of each kind it has the common
 * calls and the one with the most arguments, which is the dearest. */
#include "test/programs/bench_count.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define ONE 1, MPI_DOUBLE

static MPI_Request request;
static MPI_Status status;
static double out = 1, in;

static int finish(void)
{
    return MPI_Wait(&request, &status);
}

static int send_one(void)
{
    return MPI_Send(&out, ONE, 0, 0, WORLD);
}

static int expect_one(void)
{
    return MPI_Irecv(&in, ONE, 0, 0, WORLD, &request);
}

static void count_point_to_point(void)
{
    MPI_Request second;
    int flag;

    COUNT_BETWEEN("Send", expect_one(), send_one(), finish());
    COUNT_BETWEEN("Recv", MPI_Isend(&out, ONE, 0, 0, WORLD, &request),
                  MPI_Recv(&in, ONE, 0, 0, WORLD, &status), finish());
    COUNT("Sendrecv", MPI_Sendrecv(&out, ONE, 0, 0, &in, ONE, 0, 0, WORLD, &status));
    COUNT_BETWEEN("Isend", expect_one(), MPI_Isend(&out, ONE, 0, 0, WORLD, &second),
                  (finish(), MPI_Wait(&second, &status)));
    COUNT_BETWEEN("Irecv", 0, expect_one(), (send_one(), finish()));
#if MPI_VERSION >= 4
    COUNT_BETWEEN("Isendrecv", 0, MPI_Isendrecv(&out, ONE, 0, 0, &in, ONE, 0, 0, WORLD, &request), finish());
#endif
    COUNT_BETWEEN("Wait", (expect_one(), send_one()), finish(), 0);
    COUNT_BETWEEN("Waitall", (expect_one(), send_one()), MPI_Waitall(1, &request, &status), 0);
    COUNT("Iprobe in vain", MPI_Iprobe(0, 1, WORLD, &flag, &status));
    expect_one();
    COUNT("Test in vain", MPI_Test(&request, &flag, &status));
    send_one();
    finish();
}

static void count_collectives(void)
{
    static const int one = 1, zero = 0;
    MPI_Comm copy;

    MPI_Comm_dup(WORLD, &copy);
    COUNT("Barrier", MPI_Barrier(WORLD));
    COUNT("Allreduce", MPI_Allreduce(&out, &in, ONE, MPI_SUM, WORLD));
    COUNT("Bcast on a duplicate", MPI_Bcast(&out, ONE, 0, copy));
    COUNT("Gatherv", MPI_Gatherv(&out, ONE, &in, &one, &zero, MPI_DOUBLE, 0, WORLD));
    COUNT_BETWEEN("Iallreduce", 0, MPI_Iallreduce(&out, &in, ONE, MPI_SUM, WORLD, &request), finish());
    COUNT_BETWEEN("Igather", 0, MPI_Igather(&out, ONE, &in, ONE, 0, WORLD, &request), finish());
    COUNT_BETWEEN("Igatherv", 0, MPI_Igatherv(&out, ONE, &in, &one, &zero, MPI_DOUBLE, 0, WORLD, &request),
                  finish());
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    count_point_to_point();
    count_collectives();
    MPI_Finalize();
    return 0;
}
