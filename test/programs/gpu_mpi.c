/* Two ranks with a GPU. "wait": rank 1 waits for a long kernel while rank 0 waits for it. "pointer": rank 1
 * receives into GPU memory. "guard": it receives into memory that only looks like that. */
#include "gpu_kernels.h"

#include <mpi.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (1 << 20)

static void wait_for_kernel(void)
{
    gpu_spin(10);
    MUST(cudaDeviceSynchronize()); /* DEVICE_WAIT */
}

static void receive_into(void *buffer)
{
    MPI_Request request;
    MPI_Status status;
    int index;

    MPI_Irecv(buffer, SIZE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Waitany(1, &request, &index, &status); /* WAITANY */
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Waitany */

int main(int argc, char **argv)
{
    static char message[SIZE];
    const char *mode = argv[argc - 1];
    void *on_gpu;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MUST(cudaMalloc(&on_gpu, SIZE));
    MPI_Barrier(MPI_COMM_WORLD);

    if (strcmp(mode, "wait") == 0) {
        if (rank == 1)
            wait_for_kernel();
    } else if (rank == 0) {
        MPI_Send(message, SIZE, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    } else {
        receive_into(*mode == 'p' ? on_gpu : mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    puts("finished");
    MPI_Finalize();
    return 0;
}
