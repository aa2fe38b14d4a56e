/* Two ranks pass a number on through StarPU's tasks. Rank 1's does not end until there is a file named go. */
#include <starpu_mpi.h>
#include <unistd.h>

static __attribute__((noinline)) void converge(void)
{
    while (access("go", F_OK) != 0)
        for (volatile int i = 0; i < 1000000; i++) /* never ends */
            continue;
}

static void step(void *buffers[], void *arguments)
{
    int rank;

    (void)arguments;
    starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        converge();
    ++*(int *)STARPU_VARIABLE_GET_PTR(buffers[0]);
}

int main(int argc, char **argv)
{
    struct starpu_codelet codelet = {.cpu_funcs = {step}, .nbuffers = 1, .modes = {STARPU_RW}};
    starpu_data_handle_t handle;
    int rank, number = 0;

    if (starpu_mpi_init_conf(&argc, &argv, 1, MPI_COMM_WORLD, NULL) != 0)
        return 2;
    starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank);
    starpu_variable_data_register(&handle, rank ? -1 : STARPU_MAIN_RAM, rank ? 0 : (uintptr_t)&number,
                                  sizeof number);
    starpu_mpi_data_register(handle, 7, 0);
    dprintf(STDOUT_FILENO, "started\n");
    for (int node = 0; node < 3; node++)
        starpu_mpi_task_insert(MPI_COMM_WORLD, &codelet, STARPU_RW, handle, STARPU_EXECUTE_ON_NODE, node % 2,
                               0);
    starpu_task_wait_for_all();
    starpu_data_unregister(handle);
    starpu_mpi_shutdown();
    return rank == 0 && number != 3;
}
