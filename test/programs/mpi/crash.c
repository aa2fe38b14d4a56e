/* Crashes in its own code, under the MPI's handlers. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "abort") == 0)
        abort();
    *(volatile char *)strlen(argv[1]) = 0;
    return MPI_Finalize();
}
