/* usage: why_mpi MODE [BYTES]
 *   host, guard, gpu   rank 1 receives with MPI_Waitany into that kind of memory
 *   register           all ranks call cudaHostRegister at once, and abort if it fails
 *   one-gpu, own-gpu   each rank in turn makes a context on GPU 0, or on its own
 * It is linked to the test driver and runtime. */
#include "test/programs/fake_cuda.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int rank, bytes = 1 << 20;

static void must(CUresult result)
{
    if (result)
        MPI_Abort(MPI_COMM_WORLD, 3);
}

static void *memory_of(const char *kind)
{
    CUcontext context;
    CUdeviceptr memory;

    if (strcmp(kind, "gpu") != 0)
        return mmap(NULL, (size_t)bytes, strcmp(kind, "guard") == 0 ? PROT_NONE : PROT_READ | PROT_WRITE,
                    (strcmp(kind, "shared") == 0 ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
    must(cuInit(0) ?: cuCtxCreate_v2(&context, 0, 0));
    must(cuMemAlloc_v2(&memory, (size_t)bytes)); /* allocating */
    return (void *)memory;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Waitany
static __attribute__((noinline)) void transfer(const char *kind)
{
    MPI_Request request;
    int index;

    if (rank == 1)
        MPI_Irecv(memory_of(kind), bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
    if (rank == 1) {
        MPI_Send(&rank, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
        MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE); /* receiving */
    } else if (rank == 0) {
        MPI_Recv(&index, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(memset(memory_of("host"), 7, (size_t)bytes), bytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    }
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static void register_together(void)
{
    for (int round = 0; round < 20; round++) {
        void *memory = memory_of("shared");
        MPI_Barrier(MPI_COMM_WORLD);
        must(cudaHostRegister(memory, (size_t)bytes, 0)); /* registering */
    }
}

static void take_gpus(int size, int spread)
{
    CUcontext context;

    for (int turn = 0; turn < size; turn++) {
        if (turn == rank)
            must(cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, rank * spread));
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bytes = argc > 2 ? atoi(argv[2]) : bytes;
    if (strcmp(argv[1], "register") == 0)
        register_together();
    else if (strstr(argv[1], "-gpu"))
        take_gpus(size, strcmp(argv[1], "own-gpu") == 0);
    else
        transfer(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    puts("done");
    return 0;
}
