/* Times the queueing of small all-reduces on two ranks, through the wrapper and past it in turns. */
#include "test/programs/bench_bypass.h"
#include "test/programs/nccl_api.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

unsigned cuInit(unsigned flags), cuDevicePrimaryCtxRetain(void **context, int gpu),
    cuCtxSetCurrent(void *context), cuMemAlloc_v2(void **at, size_t bytes), cuStreamSynchronize(void *stream);

enum { ROUNDS = 200, CALLS = 8 };

int main(int argc, char **argv)
{
    __typeof__(ncclAllReduce) *ways[] = {unwrapped("ncclAllReduce"), ncclAllReduce};
    void *context, *data;
    ncclUniqueId id;
    ncclComm_t comm;
    int rank;

    alarm(60);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setenv("NCCL_HOSTID", rank ? "second" : "first", 1);
    if (!ways[0] || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemAlloc_v2(&data, 4096) || (rank == 0 && ncclGetUniqueId(&id)) ||
        MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD) || ncclCommInitRank(&comm, 2, id, rank) ||
        ncclAllReduce(data, data, 256, FLOAT, SUM, comm, NULL))
        errx(1, "cannot start NCCL");

    for (int round = 0; round < 2 * ROUNDS; round++) {
        struct timespec start, end;
        int wrapped = (round + round / 2) % 2;
        cuStreamSynchronize(NULL);
        ways[wrapped](data, data, 256, FLOAT, SUM, comm, NULL);
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int call = 0; call < CALLS; call++)
            ways[wrapped](data, data, 256, FLOAT, SUM, comm, NULL);
        clock_gettime(CLOCK_MONOTONIC, &end);
        if (rank == 0)
            printf("queue %s %ld\n", wrapped ? "shim" : "plain",
                   ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / CALLS);
    }
    cuStreamSynchronize(NULL);
    ncclCommDestroy(comm);
    return MPI_Finalize();
}
